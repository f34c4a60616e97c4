//go:build unix

package proctree

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A tag is the environment variable that marks the processes of one command:
//
//	JOBLOCK_COMMAND_<random>=<PID of the process that runs it>,<lock>,<lock>...
//
// Each command has a name of its own, so a command within a command has both tags.
const tagPrefix = "JOBLOCK_COMMAND_"

func newTag(locks []string) string {
	tag := fmt.Sprintf("%s%016X=%d", tagPrefix, rand.Uint64(), os.Getpid())
	for _, lock := range locks {
		tag += "," + lockKey(lock)
	}
	return tag
}

// lockKey is the same for every spelling of a lock's path.
func lockKey(lock string) string {
	if filepath.IsAbs(lock) {
		if resolved, err := filepath.EvalSymlinks(lock); err == nil {
			lock = resolved
		}
	}
	hash := fnv.New64a()
	hash.Write([]byte(lock))
	return strconv.FormatUint(hash.Sum64(), 16)
}

// Within reports whether this process is part of a command that runs under the
// named lock. That lock will not be released before this process has ended.
func Within(lock string) bool {
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, tagPrefix) {
			continue
		}
		_, value, _ := strings.Cut(variable, "=")
		fields := strings.Split(value, ",")
		runner, _ := strconv.Atoi(fields[0])
		// A daemon keeps the tag, but nobody waits for it.
		if runner > 0 && slices.Contains(fields[1:], lockKey(lock)) && (session(runner) == session(0) || isAncestor(runner)) {
			return true
		}
	}
	return false
}
