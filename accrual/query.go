package accrual

import "database/sql"

// eachRow calls scan once for each row of a query's result.
func (v View) eachRow(scan func(*sql.Rows) error, query string, arguments ...any) error {
	rows, err := v.tx.QueryContext(v.ctx, query, arguments...)
	if err != nil {
		return err
	}
	return scanAll(rows, scan)
}

// scanAll closes the rows.
func scanAll(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// queryColumn returns the values of a query with one column. With an error, it returns those read so far.
func queryColumn[T any](v View, query string, arguments ...any) ([]T, error) {
	var values []T
	scan := func(rows *sql.Rows) error {
		var value T
		if err := rows.Scan(&value); err != nil {
			return err
		}
		values = append(values, value)
		return nil
	}
	err := v.eachRow(scan, query, arguments...)
	return values, err
}

func (v View) queryRow(query string, arguments ...any) *sql.Row {
	return v.tx.QueryRowContext(v.ctx, query, arguments...)
}

func (v View) exec(statement string, arguments ...any) error {
	_, err := v.tx.ExecContext(v.ctx, statement, arguments...)
	return err
}
