package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// These tests have an agent at the other end that its workload has taken over.

// impostor holds a boot's host key, and answers each channel as it likes.
type impostor struct {
	boot    string
	address string
	// dials counts the manager's handshakes.
	dials atomic.Int32
}

// turn is one channel that the manager has opened.
type turn struct {
	ssh.NewChannel
	connection ssh.Conn
	boot       string
}

func (f *fixture) impostor(serve func(turn)) *impostor {
	hostKey := f.newKey()
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	listener, err := new(net.ListenConfig).Listen(f.Context(), "tcp", "127.0.0.1:0")
	f.ok(err)
	f.Cleanup(func() { _ = listener.Close() })

	i := &impostor{boot: ssh.FingerprintSHA256(hostKey.PublicKey()), address: listener.Addr().String()}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			connection, offers, requests, err := ssh.NewServerConn(socket, config)
			if err != nil {
				continue
			}
			i.dials.Add(1)
			go ssh.DiscardRequests(requests)
			go func() {
				for offer := range offers {
					go serve(turn{NewChannel: offer, connection: connection, boot: i.boot})
				}
			}()
		}
	}()
	return i
}

// send waits for the manager's first byte.
func (t turn) send(data []byte) ssh.Channel {
	channel, requests, err := t.Accept()
	if err != nil {
		// The manager has hung up, as it does when a test ends, so the turn is over.
		runtime.Goexit()
	}
	go ssh.DiscardRequests(requests)
	_, _ = channel.Read(make([]byte, 1))
	_, _ = channel.Write(data)
	return channel
}

func frame(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// statusOf is a frame with more fields than a status needs.
func statusOf(boot, more string) []byte {
	return frame(`{"version":1,"boot":"` + boot + `"` + more + `}`)
}

func TestAMalformedReplyNeverCountsAsAHandshake(t *testing.T) {
	for want, reply := range map[string]func(boot string) []byte{
		"over the limit":        func(string) []byte { return bytes.Repeat([]byte{0xff}, 8<<20) },
		"invalid character":     func(string) []byte { return frame("<html>") },
		"exceeded max depth":    func(string) []byte { return frame(strings.Repeat("[", 100_000)) },
		"names another boot":    func(string) []byte { return statusOf("SHA256:other", "") },
		"speaks version 2":      func(boot string) []byte { return statusOf(boot, `,"version":2`) },
		"an unknown end":        func(boot string) []byte { return statusOf(boot, `,"end":"Rich"`) },
		"in an unknown state":   func(boot string) []byte { return statusOf(boot, `,"containers":[{"state":"Asleep"}]`) },
		"cannot unmarshal numb": func(boot string) []byte { return statusOf(boot, `,"code":1e99`) },
		// The rest of this frame never comes, so the handshake's deadline ends the dial.
		"EOF": func(string) []byte { return frame("{}")[:5] },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, clock.RealClock{}, time.Second)
			agent := f.impostor(func(turn turn) { turn.send(reply(turn.boot)) })
			link := f.dial(agent.boot, agent.address)
			f.until("the refusal", func() bool { return strings.Contains(link.View().Error, want) })
			if view := link.View(); view.Up || view.Status != nil {
				t.Errorf("got %+v", view)
			}
		})
	}
}

func TestStatusesArePaced(t *testing.T) {
	f := newFixture(t, clock.RealClock{}, 30*time.Second)
	agent := f.impostor(func(turn turn) {
		watch := turn.send(statusOf(turn.boot, ""))
		for revision := 1; ; revision++ {
			if _, err := watch.Read(make([]byte, 1)); err != nil {
				return
			}
			_, _ = watch.Write(statusOf(turn.boot, fmt.Sprint(`,"revision":`, revision)))
		}
	})
	began := time.Now()
	link := f.dial(agent.boot, agent.address)
	f.until("one status past the burst", func() bool { return link.View().Up && link.View().Status.Revision > statusBurst })
	if taken := link.View().Status.Revision; float64(taken) > statusBurst+statusRate*time.Since(began).Seconds() {
		t.Errorf("%d statuses were taken in %s", taken, time.Since(began))
	}
}

func TestWhatNobodyHasAskedForEndsTheConnection(t *testing.T) {
	for name, send := range map[string]func(turn){
		"statuses": func(turn turn) { turn.send(bytes.Repeat(statusOf(turn.boot, ""), 1000)) },
		"stderr":   func(turn turn) { _, _ = turn.send(statusOf(turn.boot, "")).Stderr().Write([]byte{0}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, clock.RealClock{}, time.Hour)
			agent := f.impostor(send)
			f.dial(agent.boot, agent.address)
			f.until("a new dial", func() bool { return agent.dials.Load() > 1 })
		})
	}
}

func TestAFloodIsReadSlowly(t *testing.T) {
	const size = 32 << 10
	f := newFixture(t, clock.RealClock{}, time.Hour)
	var answered atomic.Int64
	agent := f.impostor(func(turn turn) {
		for watch := turn.send(statusOf(turn.boot, "")); ; answered.Add(size) {
			if _, err := watch.SendRequest("noise", true, make([]byte, size)); err != nil {
				return
			}
		}
	})
	began := time.Now()
	f.dial(agent.boot, agent.address)
	f.until("more than the burst", func() bool { return answered.Load() > burstBytes+bytesPerSecond })
	if elapsed := time.Since(began); elapsed < time.Second {
		t.Errorf("%d bytes were read in %s", answered.Load(), elapsed)
	}
}

func TestAnAgentGetsNoWayIntoTheCluster(t *testing.T) {
	f := newFixture(t, clock.RealClock{}, 30*time.Second)
	outcomes := make(chan error, 1)
	agent := f.impostor(func(turn turn) {
		turn.send(statusOf(turn.boot, ""))
		_, _, err := turn.connection.OpenChannel(protocol.ForwardChannel, ssh.Marshal(protocol.Forward{Host: "127.0.0.1", Port: 1}))
		select {
		case outcomes <- err:
		default:
		}
	})
	f.dial(agent.boot, agent.address)
	if err := <-outcomes; err == nil {
		t.Error("the manager took a channel")
	}
}

func TestAnAgentThatAnswersNothingHoldsNobodyUpAndLosesItsLink(t *testing.T) {
	f := newFixture(t, clock.RealClock{}, time.Second)
	agent := f.impostor(func(turn turn) {
		if turn.ChannelType() == protocol.WatchChannel {
			turn.send(statusOf(turn.boot, ""))
		}
	})
	link := f.dial(agent.boot, agent.address)
	f.until("the link", func() bool { return link.View().Up })

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, logsErr := link.Logs(ctx, protocol.LogRequest{})
	_, usageErr := link.Usage(ctx)
	if !errors.Is(logsErr, context.DeadlineExceeded) || !errors.Is(usageErr, context.DeadlineExceeded) {
		t.Errorf("got %v and %v", logsErr, usageErr)
	}
	f.until("a new dial", func() bool { return agent.dials.Load() > 1 })
}

func TestALogWithNoEndIsCutOffWithItsContext(t *testing.T) {
	f := newFixture(t, clock.RealClock{}, 30*time.Second)
	agent := f.impostor(func(turn turn) {
		if turn.ChannelType() == protocol.WatchChannel {
			turn.send(statusOf(turn.boot, ""))
			return
		}
		turn.send(append(frame("{}"), make([]byte, 1<<20)...))
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	output, err := f.dial(agent.boot, agent.address).Logs(ctx, protocol.LogRequest{})
	f.ok(err)
	_, err = io.CopyN(io.Discard, output, 1<<20)
	f.ok(err)
	cancel()
	if _, err := io.ReadAll(output); err == nil {
		t.Error("the log seems complete")
	}
}

// FuzzReadStatus checks that whatever is taken is fit to be stored.
func FuzzReadStatus(f *testing.F) {
	const boot = "SHA256:boot"
	f.Add(statusOf(boot, "")[4:], []byte(nil))
	f.Add(statusOf(boot, `,"started":true,"end":"Exited","code":3,"containers":[{"name":"main","state":"Terminated","restartCount":-1,"backoff":-5,`+
		`"startedAt":"0000-01-01T00:00:00+23:59","exit":{"code":3,"message":"\ud800`+strings.Repeat("é", 3000)+`","finishedAt":"9999-12-31T23:59:59-23:59"}}],`+
		`"events":[{"reason":"BudgetExhausted"},{"reason":"Unhealthy","message":"\u001b[2J"}]`)[4:], []byte{0xff, 0xff, 0xff, 0xff})

	f.Fuzz(func(t *testing.T, body, raw []byte) {
		_, _ = ReadStatus(bytes.NewReader(raw), boot)
		_ = readAnswer(bytes.NewReader(raw))
		status, err := ReadStatus(bytes.NewReader(frame(string(body))), boot)
		if err != nil {
			return
		}
		if _, err := json.Marshal(status); err != nil || len(status.Events) > protocol.MaxEvents {
			t.Fatalf("got %+v: %v", status, err)
		}
		for _, event := range status.Events {
			if strings.ContainsAny(event.Message, "\x1b\n") || event.Reason == "BudgetExhausted" {
				t.Fatalf("got %+v", event)
			}
		}
		messages := 0
		for _, container := range status.Containers {
			for _, exit := range []*protocol.Exit{container.Exit, container.LastExit} {
				if exit != nil && (!utf8.ValidString(exit.Message) || len(exit.Message) > protocol.MaxMessage || exit.FinishedAt.Year() > 2200) {
					t.Fatalf("got %+v", exit)
				}
				if exit != nil {
					messages += len(exit.Message)
				}
			}
			if container.RestartCount < 0 || container.RestartCount > maxRestarts || container.Backoff < 0 {
				t.Fatalf("got %+v", container)
			}
		}
		if messages > 2*protocol.MaxMessages {
			t.Fatalf("the messages take %d bytes", messages)
		}
	})
}
