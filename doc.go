// Package joblock keeps two runs of a job from overlapping, with a lock on a
// file.
//
//	lock, err := joblock.TryLock("/run/lock/myapp/report.lock", joblock.CreateDir())
//	if errors.Is(err, joblock.ErrBusy) {
//		return nil // the last run is still going
//	} else if err != nil {
//		return err
//	}
//	defer lock.Release()
//
// The package job adds what a scheduled job needs around that: a time limit,
// signals, exit codes and a log record.
//
// # Promises
//
//   - Each acquisition has its own [Lock]. Goroutines exclude each other as
//     processes do. There is no re-entry, upgrade or downgrade.
//   - [ErrBusy] means contention and nothing else.
//   - A call that fails leaves no descriptor, goroutine, queued request or late
//     grant behind.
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
// A file lock belongs to the file, not to its name, so removing the lock file
// would let the next run lock a new one. On Linux a holder also marks the name
// in its directory, and other users of this package then stay out. The guard
//
//   - does not stop other tools until the next [Lock.Refresh];
//   - needs permission to read the directory, and ends if that is removed;
//   - does not reach other NFS clients;
//   - does not see a second name made by a hard link or by case folding.
//
// # Other systems
//
//   - On macOS and the BSDs a wait polls, and there is no guard, [Fcntl] or
//     [Inspect].
//   - On Windows the lock is LockFileEx and a wait polls. A held file cannot be
//     removed. Directories, [Fcntl], [Inspect] and [Lock.Inherit] are
//     unsupported.
//   - Where there is no flock(2), every call fails with [errors.ErrUnsupported].
package joblock
