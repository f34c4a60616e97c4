// Package filelock takes, holds and releases the lock that package joblock
// offers. That package has the documentation for users, and gives the errors
// that come from here their public form.
//
// A [Request] is what a caller asked for. A taker is one call on its way to a
// lock: it tries, and perhaps sleeps and tries again. Each try takes the steps of
// a claim, which is the descriptors for one lock file. The result is a [Lock].
//
// The files read best in this order: config.go and request.go, claim.go, taker.go,
// wait.go, lock.go and refresh.go. They are the same on every system. The guard and its
// marks are explained in package guard, and how a sleep is cancelled in package wait.
package filelock
