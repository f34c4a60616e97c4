package account

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Current returns the account of the effective user.
//
// Package os/user will not do: in a static program it knows only /etc/passwd, and
// takes $HOME on trust for everyone else.
func Current() (Account, error) {
	uid := strconv.Itoa(os.Geteuid())
	local, _ := os.ReadFile("/etc/passwd") // a failure only leaves it to getent
	if account, ok := find(local, uid); ok {
		return account, nil
	}
	remote, _ := exec.Command("getent", "passwd", uid).Output() // LDAP and the like
	if account, ok := find(remote, uid); ok {
		return account, nil
	}
	return Account{}, fmt.Errorf("user %s is not in the password database", uid)
}

// find reads lines in the format of passwd(5).
func find(passwd []byte, uid string) (Account, bool) {
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid && !strings.HasPrefix(line, "#") {
			return Account{Name: fields[0], Home: fields[5]}, true
		}
	}
	return Account{}, false
}
