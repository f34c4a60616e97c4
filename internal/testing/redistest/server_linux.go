package redistest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// Server is a Redis server with the default settings, but for where it listens and
// keeps its files. Its methods panic if they fail.
type Server struct {
	Addr, Port string
	dir        string
	args       []string
	process    *exec.Cmd
}

func program() string { return cmp.Or(os.Getenv("JOBLOCK_TEST_REDIS"), "redis-server") }

// Start is [New] for a test, which is skipped if Redis is not installed.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	testkit.Need(t, program())
	testkit.Need(t, "redis-cli")
	s := New(args...)
	t.Cleanup(s.Remove)
	return s
}

// New starts a server. The args are more options for it, such as "--sentinel".
func New(args ...string) *Server {
	s := &Server{Port: FreePort(), dir: testkit.Must(os.MkdirTemp("", "redistest")), args: args}
	s.Addr = "127.0.0.1:" + s.Port
	// A Sentinel needs a file to keep its state in.
	testkit.Check(os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte("bind 127.0.0.1\nport "+s.Port+"\nlogfile log\n"), 0o644))
	s.Start()
	return s
}

// FreePort is [testkit.FreePort] as an argument for Redis.
func FreePort() string { return strconv.Itoa(testkit.FreePort()) }

// Start starts the server after [Server.Crash], from its last snapshot if it has one.
func (s *Server) Start() {
	s.process = exec.Command(program(), append([]string{filepath.Join(s.dir, "redis.conf")}, s.args...)...)
	s.process.Dir, s.process.Stderr = s.dir, os.Stderr
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(s.process.Start())
	s.Await("PONG", "PING")
}

// Crash ends the server without a snapshot.
func (s *Server) Crash() {
	if s.process.Process.Kill() == nil {
		_ = s.process.Wait()
	}
}

// Stall leaves every request unanswered until resume is called.
func (s *Server) Stall() (resume func()) {
	testkit.Check(s.process.Process.Signal(syscall.SIGSTOP))
	return func() { _ = s.process.Process.Signal(syscall.SIGCONT) } // it may have been removed
}

// Remove ends the server and removes its files.
func (s *Server) Remove() {
	s.Crash()
	testkit.Check(os.RemoveAll(s.dir))
}

// Do sends a command, and returns the answer as redis-cli prints it.
func (s *Server) Do(command ...string) string {
	out, err := s.try(command)
	if err != nil {
		panic(fmt.Sprintf("%s: %v: %s", command, err, out))
	}
	return out
}

// Await repeats a command until the answer contains want.
func (s *Server) Await(want string, command ...string) {
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		out, _ := s.try(command)
		if strings.Contains(out, want) {
			return
		} else if time.Since(start) > testkit.Patience {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			panic(fmt.Sprintf("%s gives %q, not %q\n%s", command, out, want, log))
		}
	}
}

func (s *Server) try(command []string) (string, error) {
	out, err := exec.Command("redis-cli", append([]string{"-e", "-h", "127.0.0.1", "-p", s.Port}, command...)...).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// Info returns one value of INFO, or "" if there is none of that name.
func (s *Server) Info(name string) string {
	_, rest, _ := strings.Cut(s.Do("INFO", "all"), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Follow makes the server a replica, and waits until it has the primary's data.
func (s *Server) Follow(primary *Server) {
	primary.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	s.Do("REPLICAOF", "127.0.0.1", primary.Port)
	s.Await("master_link_status:up", "INFO", "replication")
}

// FallBehind keeps a replica from getting any more of its primary's changes.
func (s *Server) FallBehind() {
	s.Do("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
	s.Do("CLIENT", "KILL", "TYPE", "master")
}
