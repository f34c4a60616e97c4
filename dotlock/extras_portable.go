//go:build !linux || joblock_portable

package dotlock

import (
	"errors"
	"os"
	"time"
)

func createUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }
func linkUnnamed(*os.File, string) error     { return errors.ErrUnsupported }
func birth(string) (time.Time, bool)         { return time.Time{}, false }
