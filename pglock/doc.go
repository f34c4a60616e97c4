// Package pglock keeps a job's lock and its record of runs in PostgreSQL, so that
// one run at a time holds across hosts.
//
//	store, err := pglock.Open(ctx, "postgres://jobs@db/shop")
//	if err != nil {
//		log.Fatal(err)
//	}
//	job.Main(store.Job("invoices", pglock.Schedule("0 3 * * *")), sendInvoices)
//
// It is a back end of package ledger, which has the rules: who may start, once
// for each scheduled time, and how a job moves between hosts. A [Store] is a
// [ledger.Store].
//
// Each run is a durable row with a lease, which its holder renews. The next run
// starts only when that one has ended or expired, and a holder that cannot reach
// the database stops its job well before then.
//
// It needs PostgreSQL 14 or later, reached directly or through a pooler such as
// PgBouncer in session or transaction mode. A store uses at most four connections.
//
// A restart loses nothing, and nor does a failover to a synchronous standby. After a
// failover to an asynchronous one, or a restore from a dump, the server may have forgotten
// runs. The store then starts nothing for one lease, and a scheduled time that had begun
// has an unknown outcome unless its run is on record. Two primaries at once void exclusion.
package pglock
