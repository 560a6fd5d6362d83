package runtime

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// tailBytes is as much of a container's output as a kubelet keeps by default.
	tailBytes = 10 << 20
	// BrokenOffMark ends an output that could not be read to its end.
	BrokenOffMark = "\n[nebula: later output could not be read]\n"
)

// readTail returns the end of an output, and never holds much more than that. With an error, it returns what came before.
func readTail(output io.Reader) ([]byte, error) {
	const step = tailBytes / 4
	var tail bytes.Buffer
	for {
		_, err := io.CopyN(&tail, output, step)
		if errors.Is(err, io.EOF) {
			return cutTo(tail.Bytes(), tailBytes), nil
		}
		if err != nil {
			return cutTo(tail.Bytes(), tailBytes), err
		}
		// One byte too many stays, for cutTo to see.
		tail.Next(max(tail.Len()-tailBytes-1, 0))
	}
}

// cutTo keeps at most the last size bytes of an output, after a mark if that is not all.
func cutTo(output []byte, size int) []byte {
	if len(output) <= size {
		return output
	}
	kept := output[len(output)-size:]
	// The first line is only a part of one. It goes too, unless it is most of what there is.
	if newline := bytes.IndexByte(kept[:size/2], '\n'); newline >= 0 {
		kept = kept[newline+1:]
	}
	return slices.Concat([]byte(providers.CutMark), kept)
}
