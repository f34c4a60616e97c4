//go:build darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd

package filelock

import (
	"os/exec"

	"github.com/joblock/joblock/internal/extrafiles"
)

// Inherit adds the locked files to the descriptors of a command that is yet to
// start. Only a watchdog also gets the directories that carry the guard's marks: through
// them a user's command could reach files outside its sandbox.
func (l *Lock) Inherit(cmd *exec.Cmd) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return l.Error("inherit", errReleased)
	}
	l.handle = nil
	if l.copies.view == nil { // or the stamp would move the offset under whoever reads Lock.File
		l.claim.stampFile()
	}
	if l.copies.inherited == nil {
		l.copies.inherited = extrafiles.Copies{}
	}
	fds := l.descriptors()
	if extrafiles.IsWatchdog(cmd) {
		for _, c := range l.claims() {
			fds = append(fds, c.marks.Descriptors()...)
		}
	}
	if _, err := l.copies.inherited.Add(cmd, fds...); err != nil {
		return l.Error("inherit", err)
	}
	return nil
}
