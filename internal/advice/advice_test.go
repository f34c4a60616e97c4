package advice_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/advice"
)

func TestRephraseChangesOnlyTheAdvice(t *testing.T) {
	const path = "/100%s/pass joblock.CreateDir()"
	err := fmt.Errorf("lock %s: %w", path, advice.With(fs.ErrNotExist, "pass %s", advice.CreateDir))
	assert.EqualError(t, err, "lock "+path+": file does not exist: pass joblock.CreateDir()")

	err = advice.Rephrase(err, map[advice.Option]string{advice.CreateDir: "--mkdir"})
	assert.EqualError(t, err, "lock "+path+": file does not exist: pass --mkdir")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.Equal(t, fs.ErrClosed, advice.Rephrase(fs.ErrClosed, nil))
}
