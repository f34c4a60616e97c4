package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/cli"
)

const whoNotes = `A directory stands for the files in it, and for itself if it is locked.
It takes no lock and makes no file. The exit code is 1 if it cannot tell for
some lock, and otherwise 0, whether the locks are held or free.`

// whoLock is one lock as joblock who --json prints it.
type whoLock struct {
	Path    string      `json:"path"`
	State   string      `json:"state"` // free, exclusive, shared or unknown
	Removed bool        `json:"removed"`
	Holders []whoHolder `json:"holders"`
	Error   string      `json:"error,omitempty"`
}

type whoHolder struct {
	PID     int       `json:"pid"`
	Command string    `json:"command"`
	Since   time.Time `json:"since,omitzero"`
	Shared  bool      `json:"shared"`
	Fcntl   bool      `json:"fcntl"`
}

func who(line *cli.Line) error {
	line.DefineJSON()
	paths, err := line.ParseAll()
	if err != nil {
		return err
	} else if len(paths) == 0 {
		return cli.Usagef("who needs a lock file or a directory")
	}
	locks := []whoLock{}
	for _, path := range paths {
		locks = append(locks, locksAt(path)...)
	}

	if line.JSON {
		err = json.NewEncoder(os.Stdout).Encode(locks)
	} else {
		err = printLocks(locks)
	}
	for _, lock := range locks {
		if lock.Error != "" && err == nil {
			err = &cli.ExitError{Code: 1}
		}
	}
	return err
}

// locksAt describes the lock at path, or the locks in it if it is a directory.
func locksAt(path string) []whoLock {
	itself := describeLock(path)
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []whoLock{itself}
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return []whoLock{unknownLock(path, err)}
	}
	var locks []whoLock
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			locks = append(locks, describeLock(name))
		} else if err == nil && info.IsDir() {
			if lock := describeLock(name); lock.isHeld() {
				locks = append(locks, lock)
			}
		}
	}
	if itself.isHeld() || len(locks) == 0 {
		return append([]whoLock{itself}, locks...)
	}
	return locks
}

func describeLock(path string) whoLock {
	status, err := joblock.Inspect(path)
	if err != nil {
		return unknownLock(path, err)
	}
	lock := whoLock{Path: path, State: "free", Removed: status.Removed, Holders: []whoHolder{}}
	if status.Shared {
		lock.State = "shared"
	} else if status.Held {
		lock.State = "exclusive"
	}
	for _, h := range status.Holders {
		lock.Holders = append(lock.Holders, whoHolder{h.PID, h.Command, h.Since, h.Shared, h.Fcntl})
	}
	return lock
}

func unknownLock(path string, err error) whoLock {
	if about := new(fs.PathError); errors.As(err, &about) {
		err = about.Err
	}
	return whoLock{Path: path, State: "unknown", Holders: []whoHolder{}, Error: err.Error()}
}

func (l whoLock) isHeld() bool { return l.State == "shared" || l.State == "exclusive" }

// printLocks prints a row for each holder, and then why any state is unknown.
func printLocks(locks []whoLock) error {
	table := cli.NewTable(os.Stdout)
	table.Row("LOCK", "STATE", "PID", "SINCE", "FOR", "COMMAND")
	for _, lock := range locks {
		state := lock.State
		if lock.Removed {
			state += ", removed"
		}
		for _, h := range lock.Holders {
			age := ""
			if !h.Since.IsZero() {
				age = time.Since(h.Since).Round(time.Second).String()
			}
			table.Row(lock.Path, state, h.PID, cli.Time(h.Since), age, h.Command)
		}
		if len(lock.Holders) == 0 {
			table.Row(lock.Path, state, "", "", "", "")
		}
	}
	err := table.Flush()
	for _, lock := range locks {
		if lock.Error != "" {
			complain("%s: %s", lock.Path, lock.Error)
		}
	}
	return err
}
