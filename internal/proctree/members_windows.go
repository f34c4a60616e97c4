package proctree

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// jobObject holds a command's processes. None may break away from it: Git Bash and
// MSYS2 ask for that at every start, so their programs would outlive the lock.
type jobObject struct{ job windows.Handle }

func start(cmd *exec.Cmd, _ Options, _ <-chan struct{}) (started, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, &StartError{Op: "CreateJobObject", Err: err}
	}
	j := &jobObject{job}
	if err = j.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err == nil {
		err = j.start(cmd)
	}
	if err != nil {
		j.close()
		return nil, &StartError{Err: err}
	}
	return j, nil
}

func (*jobObject) hurrySignals()   {}
func (*jobObject) signalled() bool { return false }

// start keeps cmd suspended until it is in the job, so that no child escapes.
func (j *jobObject) start(cmd *exec.Cmd) error {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	attr.CreationFlags |= windows.CREATE_SUSPENDED
	cmd.SysProcAttr = &attr
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := j.adopt(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return err
	}
	return nil
}

func (j *jobObject) adopt(pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return os.NewSyscallError("OpenProcess", err)
	}
	defer windows.CloseHandle(process)
	if err := windows.AssignProcessToJobObject(j.job, process); err != nil {
		return os.NewSyscallError("AssignProcessToJobObject", err)
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return os.NewSyscallError("NtResumeProcess", windows.NTStatus(status))
	}
	return nil
}

func (j *jobObject) setLimits(flags uint32) error {
	limits := &windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{}
	limits.BasicLimitInformation.LimitFlags = flags
	var pin runtime.Pinner // the call takes it as a mere number
	pin.Pin(limits)
	defer pin.Unpin()
	_, err := windows.SetInformationJobObject(j.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

func (j *jobObject) workers() []process { return j.all() }

func (j *jobObject) all() []process {
	if j.running() {
		return []process{{}}
	}
	return nil
}

func (j *jobObject) await(process) bool {
	time.Sleep(pause)
	return !j.running()
}

// terminate kills: Windows cannot ask just any process to end.
func (j *jobObject) terminate(p process) { j.kill(p) }

func (j *jobObject) kill(process) { _ = windows.TerminateJobObject(j.job, 1) }

// hearsInterrupt is always so: Ctrl-C goes to every process of the console.
func (*jobObject) hearsInterrupt() bool { return true }

func (j *jobObject) close() {
	_ = j.setLimits(0)
	_ = windows.CloseHandle(j.job)
}

func (j *jobObject) running() bool {
	counts := &struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}{}
	var pin runtime.Pinner
	pin.Pin(counts)
	defer pin.Unpin()
	err := windows.QueryInformationJobObject(j.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(counts)), uint32(unsafe.Sizeof(*counts)), nil)
	return err == nil && counts.active > 0
}
