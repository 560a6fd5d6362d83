package traffic_test

import (
	"io"
	"maps"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// A relay that replaces another after an upgrade has the old one's Secret and agent. So nothing that this test spells out may change.
func TestTheFormatsThatOutliveAnUpgrade(t *testing.T) {
	f := newFixture(t)
	port := f.serve(echo)
	files, err := relay.NewKey(f.claimKey, nil)
	f.OK(err)
	check.Equal(f.T, "the Secret's keys", slices.Sorted(maps.Keys(files)), []string{"certificate", "key"})
	check.Equal(f.T, "a target", relay.Target{Address: "host:1", Boot: "SHA256:a"}.String(), "host:1 SHA256:a")
	_, certificate := f.relaysKey(f.claimKey, 80, 8000)
	check.Equal(f.T, "the ports", certificate.CriticalOptions, map[string]string{"ports@nebula.inftyai.com": "80 8000"})

	private, certificate := f.relaysKey(f.claimKey, port)
	link, err := f.link("relay", private, certificate)
	f.OK(err)
	defer link.Close()
	channel, requests, err := link.OpenChannel("relay", []byte{0, 0, byte(port >> 8), byte(port), 0})
	f.OK(err)

	const frames = "\x00\x02hi\x00\x00"
	_, err = io.WriteString(channel, frames)
	f.OK(err)
	answer := make([]byte, len(frames))
	_, err = io.ReadFull(channel, answer)
	f.OK(err)
	check.Equal(f.T, "the echo, and the end of its half", string(answer), frames)
	confirmation := <-requests
	check.Equal(f.T, "the confirmation", []string{confirmation.Type, string(confirmation.Payload)}, []string{"confirm", "\x00\x00\x00\x06"})

	// The agent closes the channel once its own bytes are confirmed.
	_, err = channel.SendRequest("confirm", false, confirmation.Payload)
	f.OK(err)
	ssh.DiscardRequests(requests)
}
