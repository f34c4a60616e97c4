// Package joblock keeps two runs of a job from overlapping, with a lock on a
// file.
//
//	path := os.ExpandEnv("$HOME/.local/state/myapp/report.lock")
//	lock, err := joblock.TryLock(path, joblock.CreateDir())
//	if errors.Is(err, joblock.ErrBusy) {
//		return nil // the last run is still going
//	} else if err != nil {
//		return err
//	}
//	defer lock.Release()
//
// [LockContext] waits for the lock instead, and [Open] is for a lock that is taken
// again and again. [Shared] and [AtMost] let several holders in. [NoCreate] locks only
// what exists. [Inspect] says who holds a lock. The package job adds what a scheduled
// job needs around a lock: a time limit, signals, exit codes and a log record.
//
// # Promises
//
//   - Each acquisition has its own [Lock]. Goroutines exclude each other as
//     processes do. There is no re-entry, upgrade or downgrade.
//   - [ErrBusy] means contention and nothing else.
//   - A call that fails leaves no descriptor, goroutine or queued request of its
//     own behind, and is not granted the lock later.
//   - A lock lasts until [Lock.Release] or the end of the process, however that
//     comes. There are no stale locks.
//   - The lock file is never truncated, written or removed, and children get
//     the lock only through [Lock.Inherit].
//   - The lock is flock(2), as flock(1) takes it, unless you ask for [Fcntl].
//   - The package prints nothing, installs no signal handler and starts nothing
//     at import.
//
// # The guard
//
// On Linux the lock holds among users of this package even if its file or a directory
// above it is removed. This is called the guard, and docs/guarantees.md explains it.
//
// # Waiting, and signals
//
// On Linux a waiter sleeps in the kernel. To end that sleep when the context ends,
// the package sends SIGURG to the sleeping thread, as the Go runtime does for its
// own purposes. If the program ignores SIGURG, SIGPROF follows 10 ms later. Neither
// does harm, but [os/signal.Notify] with no list of signals receives the SIGURG,
// and a CPU profile may gain a sample.
//
// A wait that cannot have a thread, such as one for a place under [AtMost], wakes
// on an inotify event. The process then has one inotify descriptor and a goroutine
// that reads it, until 50 ms after the last such wait.
//
// In a [testing/synctest] bubble a wait polls on the fake clock. It notices a
// release within 25 ms of that clock, or a thousandth of the time that it has
// waited if that is more, and always within a second.
//
// # Other systems
//
//   - On macOS and the BSDs a wait polls, and there is no guard, [Fcntl],
//     [Priority] or [Inspect].
//   - Windows has none of those either, and no [Lock.Inherit] or lock on a
//     directory. The lock is LockFileEx, a wait polls, and a held file cannot be
//     removed.
//   - Where there is no flock(2), every call fails with [errors.ErrUnsupported].
package joblock
