//go:build !unix && !windows

package advice

func forErrno(err error) error { return err }
