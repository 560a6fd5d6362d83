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
	whole := flag.Bool("whole", false, "fail if no containers can run, and so a step would be left out")
	flag.Parse()

	if err := run(*exitAtEnd, *whole, *binary); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(exitAtEnd, whole bool, binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	programs, err := stack.New()
	if err != nil {
		return err
	}
	programs.Binary = binary
	defer func() { err = errors.Join(err, programs.Stop()) }()

	s := &story{Stack: programs}
	runs := s.chooseRuntime(ctx)
	if whole && s.noContainers != "" {
		return fmt.Errorf("no containers can run here: %s", s.noContainers)
	}
	fmt.Printf("Kubernetes, Gitea and Nebula are real here. The provider is `local`: it runs %s, with no GPU, at made-up prices.\n", runs)
	return play(ctx, s, exitAtEnd)
}

// play runs the story. Unless exitAtEnd is set, it then waits for a signal, so that the user can look around.
func play(ctx context.Context, s *story, exitAtEnd bool) error {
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
		fmt.Println("Every step that ran checked out. Stopping it all; `make demo` keeps it up.")
		return nil
	}
	fmt.Println("Ctrl-C stops it all.")
	<-ctx.Done()
	return nil
}
