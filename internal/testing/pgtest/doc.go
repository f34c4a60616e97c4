// Package pgtest runs real PostgreSQL servers, standbys and PgBouncer for tests
// and benchmarks, on the loopback address.
package pgtest
