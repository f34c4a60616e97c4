package pgtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// Password is that of the role postgres.
const Password = "correct-horse"

// BinVariable names the environment variable that chooses a version of
// PostgreSQL: it holds the directory of initdb and the other programs.
const BinVariable = "PGTEST_BIN"

// Server is a database cluster. Its methods panic if they fail.
type Server struct {
	Dir       string
	Port      int
	bin       string
	process   *exec.Cmd
	databases atomic.Int32
}

// Find returns the directory of the server's programs: the one in BinVariable,
// else Debian's newest, else the one on the PATH.
func Find() (string, error) {
	if chosen := os.Getenv(BinVariable); chosen != "" {
		_, err := os.Stat(filepath.Join(chosen, "initdb"))
		return chosen, err
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	if found, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(found), nil
	}
	return "", errors.New("PostgreSQL's initdb is not installed")
}

// New makes a cluster and starts it. Each setting is a line for postgresql.conf,
// such as "max_connections = 100".
func New(settings ...string) *Server {
	s := newServer()
	testkit.Check(os.WriteFile(filepath.Join(s.Dir, "password"), []byte(Password), 0o644))
	s.run("initdb", "-D", "data", "-U", "postgres", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--locale", "C", "--no-sync")
	config := testkit.Must(os.OpenFile(filepath.Join(s.Dir, "data", "postgresql.conf"), os.O_WRONLY|os.O_APPEND, 0))
	defer config.Close()
	testkit.Must(fmt.Fprintln(config, strings.Join(settings, "\n")))
	s.Start()
	return s
}

func newServer() *Server {
	s := &Server{Dir: testkit.Must(os.MkdirTemp("", "pgtest")), Port: testkit.FreePort(), bin: testkit.Must(Find())}
	testkit.Check(os.Chmod(s.Dir, 0o777))
	return s
}

// Standby starts a copy of s that follows it by streaming replication. It is
// asynchronous until s is given a synchronous_standby_names.
func (s *Server) Standby() *Server {
	standby := newServer()
	standby.run("pg_basebackup", "-D", "data", "-p", strconv.Itoa(s.Port), "--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	standby.Start()
	return standby
}

// Promote makes a standby a primary, and waits until it takes writes.
func (s *Server) Promote() { s.run("pg_ctl", "promote", "-D", "data", "--wait") }

// MoveTo restarts the server on another port.
func (s *Server) MoveTo(port int) {
	s.Stop()
	s.Port = port
	s.Start()
}

// Command returns a command that runs in s.Dir, and not as root, which servers
// refuse. It is interrupted if this process dies.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{"PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(s.Port), "PGUSER=postgres", "PGPASSWORD=" + Password}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	return cmd
}

func (s *Server) run(tool string, args ...string) {
	if out, err := s.Command(filepath.Join(s.bin, tool), args...).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", tool, err, out))
	}
}

// Start starts the server and waits until it is ready.
func (s *Server) Start() {
	log := testkit.Must(os.OpenFile(filepath.Join(s.Dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644))
	defer log.Close()
	s.process = s.Command(filepath.Join(s.bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", "")
	s.process.Stderr = log
	testkit.Check(s.process.Start())
	for start := time.Now(); s.Command(filepath.Join(s.bin, "pg_isready")).Run() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > testkit.Patience {
			panic("the server did not start:\n" + string(testkit.Must(os.ReadFile(log.Name()))))
		}
	}
}

// Stop shuts the server down in good order.
func (s *Server) Stop() { s.stop(syscall.SIGINT) }

// Crash ends the server without a checkpoint, so that it has to recover.
func (s *Server) Crash() { s.stop(syscall.SIGQUIT) }

func (s *Server) stop(signal syscall.Signal) {
	if s.process.Process.Signal(signal) == nil {
		_ = s.process.Wait()
	}
}

// Remove ends the server and removes its files.
func (s *Server) Remove() {
	s.Crash()
	testkit.Check(os.RemoveAll(s.Dir))
}

// Database makes a new database and returns its URL.
func (s *Server) Database() string {
	name := fmt.Sprint("test", s.databases.Add(1))
	s.run("createdb", name)
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", Password, s.Port, name)
}

// Via returns a database's URL with its server replaced by those at the given
// loopback ports, in that order.
func Via(url string, ports ...int) string {
	addresses := make([]string, len(ports))
	for i, port := range ports {
		addresses[i] = fmt.Sprint("127.0.0.1:", port)
	}
	return hostsOfURL.ReplaceAllLiteralString(url, "@"+strings.Join(addresses, ",")+"/")
}

var hostsOfURL = regexp.MustCompile(`@[^/]*/`)
