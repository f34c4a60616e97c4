package proc

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// seqFile reads a list as the kernel does: whole entries, from the index that it
// had reached, with what did not fit kept for the next read.
type seqFile struct {
	list    *[]string
	between func() // changes the list before a read
	index   int
	rest    []byte
}

func (s *seqFile) Read(p []byte) (int, error) {
	s.between()
	for ; len(s.rest) < len(p) && s.index < len(*s.list); s.index++ {
		s.rest = fmt.Appendf(s.rest, "%d:%s", s.index+1, (*s.list)[s.index])
	}
	n := copy(p, s.rest)
	if s.rest = s.rest[n:]; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func entry(inode int) string {
	return fmt.Sprintf(" FLOCK  ADVISORY  WRITE 4321 fd:01:%d 0 EOF\n", inode)
}

func stitched(t *testing.T, list *[]string, between func()) (texts []string, whole bool) {
	lines, whole, err := stitch([2]io.Reader{&seqFile{list: list, between: between}, &seqFile{list: list, between: between}})
	require.NoError(t, err)
	for _, line := range lines {
		texts = append(texts, line.text)
	}
	return texts, whole
}

func TestSteadyTableIsReadExactly(t *testing.T) {
	for _, distinct := range []int{1, 3, 1000} { // shared locks read alike
		var list []string
		for size := range 300 {
			got, whole := stitched(t, &list, func() {})
			require.True(t, whole, size)
			require.Equal(t, list, got)
			list = append(list, entry(size%distinct))
		}
	}
}

// Between two windows, the locks ahead of a lasting one are released and taken again
// behind it. The windows then have lines in common, and neither has the lasting lock.
func TestLockIsNotMissedWhenOthersAreTakenAgain(t *testing.T) {
	var list []string
	for inode := range 200 {
		list = append(list, entry(inode+1))
	}
	list, reads := append(list, entry(0)), 0
	between := func() {
		if reads++; reads == 2 {
			list = slices.Concat(list[200:], list[:200])
		}
	}
	read := func() ([]tableLine, bool, error) {
		return stitch([2]io.Reader{&seqFile{list: &list, between: between}, &seqFile{list: &list, between: between}})
	}
	hasLasting := func(locks []Lock) bool { return slices.ContainsFunc(locks, func(l Lock) bool { return l.Ino == 0 }) }
	locks, whole, err := listed(read, "", hasLasting)
	require.NoError(t, err)
	assert.True(t, whole)
	assert.True(t, hasLasting(locks))
}

// However other locks come and go, a table that passes for whole has the one that stayed.
func TestPropertyWholeTableHasEveryLastingLock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lasting, wholes := entry(0), 0
	for round := range 2000 {
		var list []string
		next := 1
		for ; next < 40+round%300; next++ {
			list = append(list, entry(next))
		}
		list = slices.Insert(list, random.IntN(len(list)), lasting)
		got, whole := stitched(t, &list, func() {
			for range random.IntN(1 + round%80) {
				if i := random.IntN(len(list)); random.IntN(4) == 0 {
					next++
					list = slices.Insert(list, i, entry(next))
				} else if list[i] != lasting {
					list = slices.Delete(list, i, i+1)
				}
			}
		})
		if whole {
			wholes++
			require.Contains(t, got, lasting, "round %d", round)
		}
	}
	assert.Greater(t, wholes, 1000)
}
