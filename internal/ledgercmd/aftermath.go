package ledgercmd

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"github.com/joblock/joblock/internal/tail"
	"github.com/joblock/joblock/job"
)

// This file tells others how a run went, after its lock has been released.

// mostCaptured is how many bytes of its output --capture holds back.
const mostCaptured = 1 << 20

// printCaptured prints the output of a run that ended badly.
func printCaptured(output *tail.Writer, result job.Result) {
	if result.Outcome == job.Succeeded {
		return
	}
	text, dropped := output.Kept()
	if dropped > 0 {
		text = fmt.Sprintf("[the first %d bytes are left out]\n%s", dropped, text)
	}
	_, _ = os.Stdout.WriteString(text) // the log and the exit code have the failure
}

// reportWithin keeps a monitor that does not answer from piling up processes.
const reportWithin = time.Minute

// report runs the script of a --report. Its failure is logged, and leaves the exit code alone.
func report(script, name string, result job.Result, logger *slog.Logger) {
	if result.Outcome == job.Skipped {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), reportWithin)
	defer cancel()
	words := []string{"/bin/sh", "-c", script}
	if _, err := exec.LookPath(script); err == nil { // a program, whose path may have spaces
		words = []string{script}
	} else if runtime.GOOS == "windows" {
		words = []string{"cmd", "/C", script}
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "JOBLOCK_JOB="+name, "JOBLOCK_OUTCOME="+result.Outcome.String(), "JOBLOCK_EXIT_CODE="+strconv.Itoa(result.ExitCode()))
	if err := job.FirstProcess(cmd)(ctx); err != nil {
		logger.Error("report failed", "reason", err.Error())
	}
}
