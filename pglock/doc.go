// Package pglock gives a job a lock in PostgreSQL, so that one run at a time
// holds across hosts, and moves a job from one host to another without a double
// run.
//
//	store, err := pglock.Open(ctx, "postgres://jobs@db/shop")
//	if err != nil {
//		log.Fatal(err)
//	}
//	job.Main(store.Job("invoices", pglock.Schedule("0 3 * * *")), sendInvoices)
//
// Each run is a durable row with a lease, which its holder extends. The next run
// starts only when that row is finished or has expired, and a holder that cannot
// reach the database stops its job well before then. A run that expires has an
// unknown outcome: unless the job is [Repeatable], nothing starts until
// [Store.Resolve] records a decision.
//
// The guarantees do not survive a failover to an asynchronous replica, or a
// restore from a backup. A holder that is stopped past its lease may do some work
// when it wakes, before it finds the lock lost; [Token] lets other systems refuse
// that work.
//
// It needs PostgreSQL 14 or later, reached directly: not through a pooler.
package pglock
