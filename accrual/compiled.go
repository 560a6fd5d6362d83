package accrual

import (
	"context"
	"database/sql"
	"sync"
)

// compiled keeps the statements that the manager runs for each Pod. SQLite takes longer to compile one than to run it.
type compiled struct {
	db *sql.DB

	mu      sync.Mutex
	byQuery map[string]*sql.Stmt
}

func newCompiled(db *sql.DB) *compiled {
	return &compiled{db: db, byQuery: map[string]*sql.Stmt{}}
}

func (c *compiled) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if statement, found := c.byQuery[query]; found {
		return statement, nil
	}
	statement, err := c.db.PrepareContext(ctx, query) //nolint:sqlclosecheck // It is closed with the database.
	if err != nil {
		return nil, err
	}
	c.byQuery[query] = statement
	return statement, nil
}

// prepare returns a statement that the manager compiles only once. The query must be
// a constant, and name no temporary table. The transaction closes only its own handle on the statement.
func (v View) prepare(query string) (*sql.Stmt, error) {
	if v.compiled == nil {
		return v.tx.PrepareContext(v.ctx, query)
	}
	statement, err := v.compiled.statement(v.ctx, query)
	if err != nil {
		return nil, err
	}
	return v.tx.StmtContext(v.ctx, statement), nil
}
