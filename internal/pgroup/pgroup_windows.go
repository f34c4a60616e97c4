package pgroup

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// Group is a command's job object.
type Group struct{ job windows.Handle }

// Start starts cmd in a new job object. If tied is set, all in it are killed
// when this process dies.
func Start(cmd *exec.Cmd, tied bool) (*Group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateJobObject", err)
	}
	g := &Group{job}
	if err := g.start(cmd, tied); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// start keeps cmd suspended until it is in the job, so that no child escapes.
func (g *Group) start(cmd *exec.Cmd, tied bool) error {
	if err := g.killOnClose(tied); err != nil {
		return err
	}
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	attr.CreationFlags |= windows.CREATE_SUSPENDED
	cmd.SysProcAttr = &attr
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := g.adopt(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return err
	}
	return nil
}

func (g *Group) adopt(pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return os.NewSyscallError("OpenProcess", err)
	}
	defer windows.CloseHandle(process)
	if err := windows.AssignProcessToJobObject(g.job, process); err != nil {
		return os.NewSyscallError("AssignProcessToJobObject", err)
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return os.NewSyscallError("NtResumeProcess", windows.NTStatus(status))
	}
	return nil
}

func (g *Group) killOnClose(kill bool) error {
	limits := &windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{}
	if kill {
		limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	}
	var pin runtime.Pinner // the call takes it as a mere number
	pin.Pin(limits)
	defer pin.Unpin()
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

// Interrupted is never so: Ctrl-C reaches this process too.
func (*Group) Interrupted(*os.ProcessState) bool { return false }

// Close lets go of whatever is left of the group.
func (g *Group) Close() {
	_ = g.killOnClose(false)
	_ = windows.CloseHandle(g.job)
}

// ExitCode returns a command's status.
func ExitCode(state *os.ProcessState) int { return state.ExitCode() }

// terminate kills: Windows cannot ask just any process to end.
func (g *Group) terminate() { g.kill() }

func (g *Group) kill() { _ = windows.TerminateJobObject(g.job, 1) }

func (g *Group) running() bool {
	counts := &struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}{}
	var pin runtime.Pinner
	pin.Pin(counts)
	defer pin.Unpin()
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(counts)), uint32(unsafe.Sizeof(*counts)), nil)
	return err == nil && counts.active > 0
}
