package pgtest

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// Proxy stands between a client and a Server or a Pooler, to fail as a network does.
type Proxy struct {
	Port int
	URL  string // the database's, by way of the proxy

	silent  atomic.Bool
	trigger atomic.Pointer[string]
}

// NewProxy returns a proxy to the database at url, until the test ends.
func NewProxy(t testing.TB, url string) *Proxy {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := strings.Trim(hostsOfURL.FindString(url), "@/")
	port := listener.Addr().(*net.TCPAddr).Port
	p := &Proxy{Port: port, URL: Via(url, port)}
	var (
		accepting sync.WaitGroup
		conns     []net.Conn
	)
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", address)
			if err != nil {
				if conns = append(conns, client); !p.silent.Load() {
					_ = client.Close()
				}
				continue
			}
			conns = append(conns, client, server)
			l := &link{proxy: p}
			go l.pump(client, server, true)
			go l.pump(server, client, false)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, conn := range conns {
			_ = conn.Close()
		}
	})
	return p
}

// Silence has every connection that is used from now on lose all it carries, for
// good, without being closed. Silence(false) spares new ones.
func (p *Proxy) Silence(on bool) { p.silent.Store(on) }

// LoseAnswer lets the next request that contains text reach the server, and
// breaks its connection when the answer comes.
func (p *Proxy) LoseAnswer(text string) { p.trigger.Store(&text) }

// Armed reports whether LoseAnswer is still waiting for its request.
func (p *Proxy) Armed() bool { return p.trigger.Load() != nil }

type link struct {
	proxy          *Proxy
	silent, doomed atomic.Bool
}

func (l *link) pump(from, to net.Conn, request bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if l.proxy.silent.Load() {
			l.silent.Store(true)
		}
		if text := l.proxy.trigger.Load(); request && text != nil && bytes.Contains(buffer[:n], []byte(*text)) {
			l.doomed.Store(l.proxy.trigger.CompareAndSwap(text, nil))
		}
		switch {
		case l.silent.Load() && err != nil:
			return
		case l.silent.Load():
		case err != nil || (!request && l.doomed.Load()):
			_, _ = from.Close(), to.Close()
			return
		default:
			_, _ = to.Write(buffer[:n]) // the other pump meets a failure
		}
	}
}
