// Status says who holds a lock.
//
//	go run ./examples/status [-json] /run/lock/myapp/report.lock
//
// The exit code is 0 if it can tell, and 1 if it cannot.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/joblock/joblock"
)

func main() {
	log.SetFlags(0)
	asJSON := flag.Bool("json", false, "print JSON")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: status [-json] LOCKFILE")
	}
	status, err := joblock.Inspect(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}

	if *asJSON {
		status.Holders = append([]joblock.Holder{}, status.Holders...) // [], not null
		if err := json.NewEncoder(os.Stdout).Encode(status); err != nil {
			log.Fatal(err)
		}
		return
	}
	switch {
	case !status.Held:
		fmt.Println("free")
	case status.Shared:
		fmt.Println("held, shared")
	default:
		fmt.Println("held, exclusive")
	}
	if status.Removed {
		fmt.Println("the lock file was removed under a holder")
	}
	for _, h := range status.Holders {
		fmt.Printf("pid %d since %s (%v): %q\n", h.PID, h.Since.Format(time.DateTime), time.Since(h.Since).Round(time.Second), h.Command)
	}
}
