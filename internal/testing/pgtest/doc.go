// Package pgtest runs real PostgreSQL servers for tests and benchmarks, on the
// loopback address.
package pgtest
