package proctree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"time"
)

// streams copies between a command and those of its Stdin, Stdout and Stderr that
// are not files. Package exec would do that too, but it can only wait for the end
// of a pipe, which a daemon puts off for ever, or drop output after a delay.
type streams struct {
	theirs   []*os.File // the command's ends of the pipes
	input    *os.File   // our end; nil if there is nothing to copy
	source   io.Reader
	inputErr chan error
	outputs  []output
}

type output struct {
	pipe *os.File
	to   io.Writer
	done chan error
}

// connect gives cmd a file for each of its streams. An unset output is this
// process's own, and so is an unset input if that is a terminal.
func connect(cmd *exec.Cmd) (_ *streams, err error) {
	s := &streams{}
	if cmd.Stdin == nil && stdinIsTerminal() {
		cmd.Stdin = os.Stdin
	}
	joined := cmd.Stdout != nil && reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr
	cmd.Stdout, err = s.connectOutput(cmd.Stdout, os.Stdout)
	if joined {
		cmd.Stderr = cmd.Stdout // one pipe keeps the order, and makes one call at a time
	} else if err == nil {
		cmd.Stderr, err = s.connectOutput(cmd.Stderr, os.Stderr)
	}
	if err == nil {
		cmd.Stdin, err = s.connectInput(cmd.Stdin)
	}
	if err != nil {
		s.closeTheirs()
		s.close()
	}
	return s, err
}

func (s *streams) connectOutput(to io.Writer, unset *os.File) (io.Writer, error) {
	if to == nil {
		return unset, nil
	} else if _, isFile := to.(*os.File); isFile {
		return to, nil
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return to, err
	}
	s.outputs, s.theirs = append(s.outputs, output{ours, to, make(chan error, 1)}), append(s.theirs, theirs)
	return theirs, nil
}

func (s *streams) connectInput(from io.Reader) (io.Reader, error) {
	if _, isFile := from.(*os.File); isFile || from == nil {
		return from, nil
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return from, err
	}
	s.input, s.source, s.inputErr, s.theirs = ours, from, make(chan error, 1), append(s.theirs, theirs)
	return theirs, nil
}

// start begins the copying.
func (s *streams) start() {
	for _, o := range s.outputs {
		go func() { o.done <- o.copy() }()
	}
	if s.input != nil {
		go s.feed()
	}
}

// feed copies the input. That the command does not read all of it is no error.
func (s *streams) feed() {
	defer s.input.Close()
	_, err := io.Copy(s.input, s.source)
	if path := new(os.PathError); err != nil && (!errors.As(err, &path) || path.Op != "write") {
		s.inputErr <- fmt.Errorf("input: %w", err)
	}
}

// copy delivers the output up to the end of the pipe, or up to what is in the pipe
// when its deadline passes.
func (o output) copy() error {
	defer o.pipe.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := o.pipe.Read(buffer)
		data := buffer[:n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			data = buffered(o.pipe)
		}
		if len(data) > 0 {
			if _, err := o.to.Write(data); err != nil {
				return err
			}
		}
		if err == io.EOF || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// lastOutput is the least time that a writer gets for the last output of a command
// that has been killed.
const lastOutput = 250 * time.Millisecond

// finish waits until all that the command wrote has been delivered, or until ctx
// has ended and lastOutput has passed. It does not wait for a Stdin that blocks.
func (s *streams) finish(ctx context.Context) (err error) {
	defer s.close()
	for _, o := range s.outputs {
		_ = o.pipe.SetReadDeadline(time.Now()) // where pipes have none, the copy runs to the end
	}
	for _, o := range s.outputs {
		if failure := o.await(ctx); failure != nil {
			err = cmp.Or(err, fmt.Errorf("output: %w", failure))
		}
	}
	select {
	case failure := <-s.inputErr:
		return cmp.Or(err, failure)
	default:
		return err
	}
}

func (o output) await(ctx context.Context) error {
	select {
	case err := <-o.done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-o.done:
		return err
	case <-time.After(lastOutput):
		return errors.New("cut short, because the writer did not take it in time")
	}
}

func (s *streams) closeTheirs() {
	for _, f := range s.theirs {
		_ = f.Close()
	}
}

func (s *streams) close() {
	for _, o := range s.outputs {
		_ = o.pipe.Close()
	}
	if s.input != nil {
		_ = s.input.Close()
	}
}
