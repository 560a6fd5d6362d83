//go:build bench

package traffic_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// The programs that `make bench-relay` has built and installed.
const (
	agentProgram    = "../../bin/nebula-agent"
	openSSHPrograms = "../../.tools/openssh/bin"
)

// bench has a relay as a process, and the Pod's servers.
type bench struct {
	*fixture
	pid int
	// These are the servers' ports.
	floods int32
	drains int32
	echoes int32
	// trickles floods through a small buffer. With thousands of the usual size, this host would run out of memory for sockets.
	trickles int32
}

func newBench(t *testing.T) *bench {
	program, err := filepath.Abs(agentProgram)
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{fixture: newFixtureOf(t, program)}
	b.floods = b.serve(flood)
	b.drains = b.serve(func(client *net.TCPConn) { _ = discard(client, 1<<62) })
	b.echoes = b.serve(echo)
	b.trickles = b.serve(func(client *net.TCPConn) {
		_ = client.SetWriteBuffer(16 << 10)
		flood(client)
	})
	b.writeKey(b.floods, b.drains, b.echoes, b.trickles)
	// The relay dials the agent itself, as ssh does sshd.
	b.writeTarget(b.machine.Inside(), b.machine.Record().Boot)

	cmd := exec.CommandContext(t.Context(), program, "relay", "--dir="+b.dir, "--host="+b.podIP)
	b.OK(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	b.pid = cmd.Process.Pid
	b.awaitReady()
	return b
}

// TestFigures prints each of the relay's figures beside its target, and fails only if it cannot measure.
func TestFigures(t *testing.T) {
	t.Run("speed", func(t *testing.T) { newBench(t).measureSpeed() })
	t.Run("open connections", func(t *testing.T) { newBench(t).measureMemory() })
	t.Run("stalled connections", func(t *testing.T) { newBench(t).measureStalled() })
}

func (b *bench) measureSpeed() {
	programs, err := filepath.Abs(openSSHPrograms)
	b.OK(err)
	sshIP, version := b.openSSH(programs, b.floods, b.drains, b.echoes)

	for _, way := range []struct {
		name    string
		measure func(ip string) float64
	}{{"download", b.download}, {"upload", b.upload}} {
		rates := medians(9, way.measure, b.podIP, sshIP)
		stack.ShowFigure("relay, "+way.name+": time against ssh -L", rates[1]/rates[0], "times", 1/0.8,
			fmt.Sprintf("%.0f MB/s, which is %.2f of the %.0f of %s", rates[0], rates[0]/rates[1], rates[1], version))
	}

	open := map[string]net.Conn{}
	for _, ip := range []string{b.podIP, sshIP, serverHost} {
		open[ip] = b.dial(fmt.Sprint(ip, ":", b.echoes))
	}
	b.showDelay("relay: added to a request, median", sshIP, func(ip string) { b.OK(exchange(open[ip], request)) })
	b.showDelay("relay: added to a request on a new connection, median", sshIP, func(ip string) {
		connection, err := new(net.Dialer).DialContext(b.Context(), "tcp", fmt.Sprint(ip, ":", b.echoes))
		b.OK(err)
		b.OK(errors.Join(exchange(connection, request), connection.Close()))
	})
}

// request is as large as a short prompt.
var request = strings.Repeat("x", 1024)

// medians takes turns between the addresses, so that all meet the same noise.
func medians(rounds int, measure func(ip string) float64, ips ...string) []float64 {
	samples := make([][]float64, len(ips))
	for range rounds {
		for i, ip := range ips {
			samples[i] = append(samples[i], measure(ip))
		}
	}
	var middle []float64
	for _, values := range samples {
		middle = append(middle, slices.Sorted(slices.Values(values))[rounds/2])
	}
	return middle
}

const transferBytes = 512 << 20

func discard(from io.Reader, count int64) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, io.LimitReader(from, count), make([]byte, 256<<10))
	return err
}

func (b *bench) download(ip string) (megabytesPerSecond float64) {
	connection := b.dial(fmt.Sprint(ip, ":", b.floods))
	defer connection.Close()
	began := time.Now()
	b.OK(discard(connection, transferBytes))
	return transferBytes / 1e6 / time.Since(began).Seconds()
}

// upload ends when the server has read it all, and has closed the connection.
func (b *bench) upload(ip string) (megabytesPerSecond float64) {
	connection := b.dial(fmt.Sprint(ip, ":", b.drains))
	defer connection.Close()
	piece := make([]byte, 256<<10)
	began := time.Now()
	for range transferBytes / len(piece) {
		_, err := connection.Write(piece)
		b.OK(err)
	}
	b.OK(errors.Join(connection.CloseWrite(), discard(connection, 1)))
	return transferBytes / 1e6 / time.Since(began).Seconds()
}

func (b *bench) showDelay(name, sshIP string, ask func(ip string)) {
	milliseconds := medians(2001, func(ip string) float64 {
		began := time.Now()
		ask(ip)
		return time.Since(began).Seconds() * 1000
	}, b.podIP, sshIP, serverHost)
	direct := milliseconds[2]
	stack.ShowFigure(name, milliseconds[0]-direct, "ms", 1, fmt.Sprintf("ssh -L adds %.2f ms to the direct %.2f", milliseconds[1]-direct, direct))
}

// peakMiB is the most that the relay has had resident.
func (b *bench) peakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.pid))
	b.OK(err)
	return stack.Sum(strings.ReplaceAll(string(status), " kB", ""), "VmHWM:") / 1024
}

func (b *bench) measureMemory() {
	const connections = 1000
	<-time.After(30 * time.Second)
	stack.ShowFigure("relay when idle: peak memory", b.peakMiB(), "MiB", 20, "with a link, for 30 s")

	var open []net.Conn
	for range connections {
		open = append(open, b.dial(b.address(b.echoes)))
	}
	for round := range 100 {
		text := request
		if round%10 == 0 {
			text = strings.Repeat(request, 64)
		}
		for _, connection := range open {
			b.OK(exchange(connection, text))
		}
	}
	stack.ShowFigure("relay with 1,000 open connections: peak memory", b.peakMiB(), "MiB", 64, "after 100 requests on each, of 1 to 64 KiB both ways")
}

// measureStalled is the case that the relay's memory limit is made for: each client stops reading from a server that sends without end.
func (b *bench) measureStalled() {
	for range relay.MaxConnections - 1 {
		connection := b.dial(b.address(b.trickles))
		b.OK(discard(connection, 1))
	}
	// A transfer beside them gives each the time to fill all that it can.
	rate := b.download(b.podIP)
	stack.ShowFigure("relay full of stalled downloads: peak memory", b.peakMiB(), "MiB", 512,
		fmt.Sprintf("with %d of them, while one more ran at %.0f MB/s", relay.MaxConnections-1, rate))
}
