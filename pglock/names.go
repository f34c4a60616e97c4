package pglock

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const longestName = 512 // bytes

// cleanName returns a job's or a host's name as it is stored. Spellings that
// look alike must be one name, or they would be two locks.
func cleanName(what, name string) (string, error) {
	switch name = strings.TrimSpace(name); {
	case name == "":
		return "", fmt.Errorf("the %s name is empty", what)
	case len(name) > longestName:
		return "", fmt.Errorf("the %s name has %d bytes; the limit is %d", what, len(name), longestName)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return "", fmt.Errorf("the %s name %q is not UTF-8 text", what, name)
	}
	return norm.NFC.String(name), nil
}
