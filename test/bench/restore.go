package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func measureRestores(ctx context.Context) error {
	return errors.Join(measureRestore(ctx, 100_000), measureRestore(ctx, 1_000_000))
}

// measureRestore copies a ledger as the manager does, and restores it into one that has a thousand runs of its own.
func measureRestore(ctx context.Context, runs int) (err error) {
	programs, err := stack.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, programs.Stop()) }()

	lost := filepath.Join(programs.Dir, "lost")
	year := lastDays(365)
	if err := writeHistory(ctx, lost, runs, 10, year); err != nil {
		return err
	}
	if err := writeHistory(ctx, programs.DataDir(), 1000, 10, accrual.Span{From: year.To, To: year.To.Add(time.Hour)}); err != nil {
		return err
	}
	if err := measureCopy(ctx, lost, runs); err != nil {
		return err
	}

	ran, err := runNebula(ctx, programs, "ledger", "restore", filepath.Join(lost, "ledger.db"), "--data-dir", programs.DataDir())
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%d runs: restore", runs)
	show(figure{name: name, value: ran.seconds, unit: "s", target: 120})
	show(figure{name: name + ", peak memory", value: ran.peakMiB, unit: "MiB", target: 200})
	return nil
}

func measureCopy(ctx context.Context, dataDir string, runs int) error {
	ledger, err := accrual.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	began := time.Now()
	backup, err := ledger.Copy(ctx)
	if err != nil {
		return err
	}
	show(figure{name: fmt.Sprintf("%d runs: a verified copy", runs), value: time.Since(began).Seconds(), unit: "s", target: 60})
	return backup.Close()
}
