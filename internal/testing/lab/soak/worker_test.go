//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

// worker is a process that takes the lock in every way until its input ends.
// Its seed also picks its hardships. It panics on an error or a leak.
func worker(args []string) {
	s, at := subjects[args[0]], site(args[1])
	var (
		seat             int
		generation, seed uint64
	)
	testkit.Must(fmt.Sscan(args[2], &seat, &generation, &seed))
	w := openWitness(at.witness())
	hardships := rand.New(rand.NewPCG(seed, generation))
	oneIn := func(n int) bool { return hardships.IntN(n) == 0 }

	ctx, stop := context.WithCancel(context.Background())
	var group sync.WaitGroup
	time.Sleep(time.Nanosecond) // has the runtime open its own descriptors
	descriptors, before := testkit.Descriptors(), runtime.NumGoroutine()
	debug.SetGCPercent(400)
	if oneIn(3) {
		runtime.GOMAXPROCS(1)
	}
	if oneIn(3) {
		signal.Ignore()
	}
	// Its handles can use up all of a cramped worker's descriptors, so some seats
	// are never cramped. Otherwise a long run comes to a time when nobody can lock.
	cramped := seat%2 == 1 && oneIn(2)
	if cramped {
		limit := uint64(descriptors + 2 + hardships.IntN(12))
		testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}))
	} else if oneIn(12) {
		group.Go(func() {
			for ctx.Err() == nil {
				// With SIGCHLD ignored the wait fails, and leaves a pidfd open.
				if cmd := exec.Command("true"); cmd.Run() != nil && cmd.Process != nil {
					_ = cmd.Process.Release()
				}
			}
		})
	}

	for g := range goroutines {
		group.Go(func() {
			random := rand.New(rand.NewPCG(seed, generation<<8|uint64(g+1)))
			for ctx.Err() == nil {
				switch err := try(ctx, s, at.lock(), random, func(capacity int, work func()) { w.visit(seat, g, generation, capacity, work) }); {
				case err == nil:
				case errors.Is(err, joblock.ErrBusy), errors.Is(err, context.Canceled), err == context.DeadlineExceeded:
					time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
				case errors.Is(err, joblock.ErrLost):
					w.lost.Add(1)
				case cramped && errors.Is(err, unix.EMFILE):
					w.starved.Add(1)
					time.Sleep(20 * time.Millisecond)
				default:
					panic(err)
				}
			}
		})
	}
	fmt.Println("ready")
	testkit.Hear()
	stop()
	group.Wait()
	closeHandles()

	for start := time.Now(); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Since(start) > testkit.Patience/2 {
			panic("goroutines leaked")
		}
	}
	if now := testkit.Descriptors(); now > descriptors {
		panic(fmt.Sprint(now-descriptors, " descriptors leaked"))
	}
}

// try makes one random attempt.
func try(ctx context.Context, s subject, path string, random *rand.Rand, visit func(capacity int, work func())) error {
	brief := func() time.Duration { return time.Duration(1+random.IntN(3000)) * time.Microsecond }
	a := attempt{path: path, shared: !s.fileIsLock && random.IntN(3) == 0, refresh: random.IntN(50) == 0}
	a.viaHandle, a.priority, a.counted = random.IntN(4) == 0, random.IntN(10) == 0, random.IntN(10) == 0
	capacity := 1
	if s.atMost {
		a.shared = random.IntN(20) > 0
	}
	if a.shared && s.atMost {
		capacity = places
	} else if a.shared {
		capacity = processes * goroutines
	}
	switch random.IntN(4) {
	case 0:
	case 1:
		a.wait = brief()
	case 2:
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(brief(), cancel).Stop()
		fallthrough
	default:
		a.wait = time.Hour
	}
	// A skip may read the kernel's table of locks, which stalls every locker.
	a.viaJob = random.IntN(4) == 0 && ((a.wait == time.Hour && !a.counted) || random.IntN(50) == 0)

	work := runtime.Gosched
	if random.IntN(100) == 0 || (s.atMost && random.IntN(10) == 0) {
		pause := brief() / 3
		work = func() { time.Sleep(pause) }
	}
	return s.lock(ctx, a, func() { visit(capacity, work) })
}

// racer is a process that tries the lock on one line of input, says how that
// went, and lets go on the next.
func racer(args []string) {
	fmt.Println("ready")
	for testkit.Hear() != "" {
		won := false
		err := subjects[args[0]].lock(context.Background(), attempt{path: site(args[1]).lock()}, func() {
			won = true
			fmt.Println("won")
			testkit.Hear()
		})
		if !won {
			if !errors.Is(err, joblock.ErrBusy) {
				panic(err)
			}
			fmt.Println("lost")
			testkit.Hear()
		}
		fmt.Println("ready")
	}
}
