package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// receiptName does not begin with the ledger's own name, so that the receipt outlasts the restore of a backup.
const receiptName = "ledger.receipt"

// receipt is the manager's note of its last write, in a file beside the ledger. A ledger that has
// fewer writes than its receipt has lost some: its log was deleted, or it is an older copy.
// Unlike the marker, the receipt covers every write, and needs no cluster.
type receipt struct {
	ledgerID string
	writes   int64
	at       time.Time
}

// String has a fixed length, so that it can be written in place on a full disk. Its checksum shows a torn read.
func (r receipt) String() string {
	text := fmt.Sprintf("%32s %019d %019d", r.ledgerID, r.writes, r.at.UnixMilli())
	return fmt.Sprintf("%s %08x\n", text, crc32.ChecksumIEEE([]byte(text)))
}

func receiptPath(ledgerPath string) string {
	return filepath.Join(filepath.Dir(ledgerPath), receiptName)
}

// readReceipt returns the zero receipt if there is no sound one.
func readReceipt(ledgerPath string) receipt {
	content, err := os.ReadFile(receiptPath(ledgerPath))
	if err != nil {
		return receipt{}
	}

	var read receipt
	var millis int64
	_, err = fmt.Sscanf(string(content), "%s %d %d", &read.ledgerID, &read.writes, &millis)
	read.at = time.UnixMilli(millis).UTC()
	if err != nil || !strings.HasPrefix(string(content), read.String()) {
		return receipt{}
	}
	return read
}

// issueReceipt neither syncs nor fails. A receipt that is behind raises no false alarm, and the marker still covers each pass.
func (l *Ledger) issueReceipt(next receipt) {
	l.recovery.receipt = next
	file, err := os.OpenFile(receiptPath(l.path), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.WriteString(next.String())
}

// writeWithReceipt counts a transaction that changes something. One that does not still costs no sync.
func (l *Ledger) writeWithReceipt(ctx context.Context, conn *connection, change func(View) error) error {
	const count = "UPDATE ledger SET writes = writes + 1 WHERE total_changes() > ? RETURNING id, writes"

	var next receipt
	err := conn.inTransaction(ctx, nil, func(v View) error {
		var changesBefore int64
		if err := v.queryRow("SELECT total_changes()").Scan(&changesBefore); err != nil {
			return err
		}
		if err := change(v); err != nil {
			return err
		}
		err := v.queryRow(count, changesBefore).Scan(&next.ledgerID, &next.writes)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	if err == nil && next.writes > 0 {
		next.at = l.recovery.clock.Now()
		l.issueReceipt(next)
		conn.logSize.Store(sizeOf(conn.path + logFile))
	}
	return err
}

// loss returns the gap that a receipt proves, or nil.
func (v View) loss(last receipt) (*Gap, error) {
	if last.ledgerID == "" {
		return nil, nil
	}
	// A file with no writes has just been migrated. If it has had a pass since the receipt, then an
	// older release, which counts none, has used it after a downgrade, and nothing was lost.
	const query = `
		SELECT MIN(accrued_at, booked_at) FROM ledger
		WHERE id = ? AND writes < ? AND (writes > 0 OR accrued_at <= ?)`

	var gap Gap
	err := v.queryRow(query, last.ledgerID, last.writes, unixMillis(last.at)).Scan((*unixMillis)(&gap.From))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	gap.To = later(gap.From, last.at)
	return &gap, err
}

// recordLoss records the gap that a receipt proves, once.
func (v View) recordLoss(last receipt) error {
	gap, err := v.loss(last)
	if gap == nil || err != nil {
		return err
	}
	if err := v.recordGap(gap.From, gap.To); err != nil {
		return err
	}
	return v.exec("UPDATE ledger SET writes = ?", last.writes)
}
