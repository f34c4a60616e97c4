//go:build !joblock_portable

package joblock_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func init() {
	// churn takes and releases 130 locks until it is killed.
	roles["churn"] = func(args []string) {
		fmt.Println("ready")
		for {
			var locks []*joblock.Lock
			for i := range 130 {
				locks = append(locks, testkit.Must(joblock.TryLock(args[0]+strconv.Itoa(i), options(args[1])...)))
			}
			for _, lock := range locks {
				testkit.Check(lock.Release())
			}
		}
	}
	// monitor counts the answers to many inspections.
	roles["monitor"] = func(args []string) {
		answers := map[string]int{}
		for range 100 {
			status, err := joblock.Inspect(args[0])
			answers[fmt.Sprint(status.Held, err)]++
		}
		fmt.Println(answers)
	}
}

// Another user has only the kernel's table to go by.
func TestInspectWhileOtherLocksComeAndGo(t *testing.T) {
	needAllProcesses(t)
	held, free := testkit.Path(t), testkit.Path(t)
	testkit.Write(t, free, "")
	hold(t, held, "noguard")
	for _, words := range []string{"noguard", ""} {
		churn := testkit.Start(t, testkit.Self("churn", testkit.Path(t), words)).Expect("ready")
		testkit.Start(t, asNobody(t, testkit.Self("monitor", held))).Expect("map[true <nil>:100]")
		testkit.Start(t, asNobody(t, testkit.Self("monitor", free))).Expect("map[false <nil>:100]")
		churn.Kill()
	}
}
