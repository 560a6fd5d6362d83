package splice

import (
	"testing"
	"testing/synctest"
)

// stall sends on a window until there is no room, and returns how much that took. The sender goes on waiting.
func stall(w *window) int {
	go func() {
		for w.awaitRoom(); !w.isClosed(); w.awaitRoom() {
			w.spend(frameSize)
		}
	}()
	synctest.Wait()
	return w.unconfirmed
}

func (w *window) isClosed() bool {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	return w.closed
}

func TestStalledConnectionsStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 1000
		var budget Budget
		var windows []*window
		total := 0
		for range count {
			w := budget.newWindow()
			sent := stall(w)
			if sent < leastWindow {
				t.Fatalf("a connection may send only %d bytes", sent)
			}
			windows = append(windows, w)
			total += sent
		}
		if first := windows[0].unconfirmed; first < 3<<19 || total > sharedBytes+count*(leastWindow+frameSize) {
			t.Errorf("the first has sent %d bytes, and all %d", first, total)
		}

		for _, w := range windows {
			w.close()
		}
		synctest.Wait()
		if budget.used != 0 {
			t.Errorf("%d bytes were not given back", budget.used)
		}
	})
}

func TestAPeerGainsNothingByConfirmingTooMuch(t *testing.T) {
	var budget Budget
	w := budget.newWindow()
	w.spend(1 << 20)
	w.confirm(1 << 30)
	if w.unconfirmed != 0 || budget.used != 0 {
		t.Errorf("the window has %d, and the budget %d", w.unconfirmed, budget.used)
	}
}
