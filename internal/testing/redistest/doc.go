// Package redistest starts Redis servers for tests and benchmarks, and makes them
// fail. JOBLOCK_TEST_REDIS names another program than redis-server, such as
// valkey-server.
package redistest
