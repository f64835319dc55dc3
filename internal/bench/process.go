package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const startLimit = 2 * time.Minute

// A process is one running broker.
type process struct {
	address  string
	launched time.Time

	cmd    *exec.Cmd
	exited chan struct{}
}

// launch starts cmd with its output added to the file log, and returns once address accepts.
func launch(ctx context.Context, cmd *exec.Cmd, address, log string) (*process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout = out
	cmd.Stderr = out
	p := &process{address: address, launched: time.Now(), cmd: cmd, exited: make(chan struct{})}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // it ends by our signal, or else its log says why
		close(p.exited)
	}()
	if err := p.awaitPort(ctx); err != nil {
		p.kill()
		return nil, fmt.Errorf("%w; see %s", err, log)
	}
	return p, nil
}

func (p *process) awaitPort(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		if conn, err := net.Dial("tcp", p.address); err == nil {
			return conn.Close()
		}
		select {
		case <-p.exited:
			return fmt.Errorf("the broker ended before it listened (%v)", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("wait for the broker to listen: %w", ctx.Err())
		case <-time.After(max(time.Millisecond, time.Since(p.launched)/100)): // polling must not slow the start
		}
	}
}

// kill ends the process with SIGKILL.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
}

// terminate ends the process with SIGTERM, and fails unless it stops cleanly.
func (p *process) terminate() error {
	defer p.kill()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(startLimit):
		return fmt.Errorf("the broker still runs %v after SIGTERM", startLimit)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("the broker did not stop cleanly (%v)", p.cmd.ProcessState)
	}
	return nil
}

// usage is what brokers have taken from the machine.
type usage struct {
	cpu            time.Duration // user and system, in the kernel's steps of 10 ms
	resident, peak float64       // bytes
}

func (p *process) usage() (usage, error) {
	select {
	case <-p.exited:
		return usage{}, fmt.Errorf("the broker has ended (%v)", p.cmd.ProcessState)
	default:
	}
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return usage{cpu: cpu, resident: float64(status.VmRSS), peak: float64(status.VmHWM)}, err
}

// resetPeak lowers the kernel's record of peak resident memory to the present figure.
func (p *process) resetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.cmd.Process.Pid), []byte("5"), 0)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// sleep waits for d, or less if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
