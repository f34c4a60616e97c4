package pgtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// PgBouncer is where Debian installs the pooler.
const PgBouncer = "/usr/sbin/pgbouncer"

// PoolMode says for how long a pooler lends a server connection to a client.
type PoolMode string

// The modes of PgBouncer.
const (
	SessionMode     PoolMode = "session"
	TransactionMode PoolMode = "transaction"
	StatementMode   PoolMode = "statement"
)

// Pooler is a PgBouncer in front of all of a Server's databases. Pass its Port
// to [Via].
type Pooler struct {
	Port    int
	process *exec.Cmd
}

// Pooler starts a PgBouncer. Each setting is a line for its configuration file,
// such as "default_pool_size = 3".
func (s *Server) Pooler(mode PoolMode, settings ...string) *Pooler {
	p := &Pooler{Port: testkit.FreePort()}
	base := filepath.Join(s.Dir, fmt.Sprint("pgbouncer", p.Port))
	testkit.Check(os.WriteFile(base+".users", fmt.Appendf(nil, "%q %q\n", "postgres", Password), 0o644))
	testkit.Check(os.WriteFile(base+".ini", fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_file = %s.users
logfile = %[3]s.log
pool_mode = %s
%s
`, s.Port, p.Port, base, mode, strings.Join(settings, "\n")), 0o644))
	p.process = s.Command(PgBouncer, "-q", base+".ini")
	testkit.Check(p.process.Start())
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", p.Port)); err == nil {
			_ = conn.Close()
			return p
		} else if time.Since(start) > testkit.Patience {
			log, _ := os.ReadFile(base + ".log")
			panic("PgBouncer did not start:\n" + string(log))
		}
	}
}

// Stop ends the pooler and its connections.
func (p *Pooler) Stop() {
	_ = p.process.Process.Kill()
	_ = p.process.Wait()
}
