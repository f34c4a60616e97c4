// Package job runs a function or a command under a lock, with all that a
// scheduled job needs around it: skipping or waiting, a time limit, signals, an
// exit code that tells the outcomes apart, and one log record a run.
//
//	func main() {
//		job.Main(job.File("/var/lib/myapp/report.lock"),
//			sendReport, job.Limit(time.Hour), job.Overdue(2*time.Hour))
//	}
//
// The lock is a [Locker]: [File], one from a package such as dotlock or ledger, or
// your own. Whichever it is, it is held and kept alive until the function has
// returned, also after the function's context has ended.
package job
