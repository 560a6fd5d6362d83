// Demo plays Nebula's whole loop on loopback, and checks each step.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func main() {
	exitAtEnd := flag.Bool("exit", false, "stop at the end of the story")
	binary := flag.String("nebula", "", "the absolute path of the binary to run, if not bin/nebula")
	flag.Parse()

	if err := run(*exitAtEnd, *binary); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(exitAtEnd bool, binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	programs, err := stack.New()
	if err != nil {
		return err
	}
	programs.Binary = binary
	defer func() { err = errors.Join(err, programs.Stop()) }()

	return play(ctx, &story{Stack: programs}, exitAtEnd)
}

// play runs the story. Unless exitAtEnd is set, it then waits for a signal, so that the user can look around.
func play(ctx context.Context, s *story, exitAtEnd bool) error {
	fmt.Println("Kubernetes, Gitea and Nebula are real here. " +
		"The provider is `local`: it runs plain processes, at made-up prices.")

	for i, step := range s.steps() {
		summary, err := step(ctx)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			return s.withManagerLog(err)
		}
		fmt.Printf("%d. %s\n", i+1, summary)
	}
	s.printAddresses()

	if exitAtEnd {
		fmt.Println("Every step checked out. Stopping it all; `make demo` keeps it up.")
		return nil
	}
	fmt.Println("Ctrl-C stops it all.")
	<-ctx.Done()
	return nil
}
