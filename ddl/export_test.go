package ddl

// Statements gives every migration's statements in a dialect.
func Statements(onCluster, replicated string) (statements []string, err error) {
	migrations, err := loadMigrations(dialect{onCluster, replicated})
	for _, m := range migrations {
		statements = append(statements, m.statements...)
	}
	return statements, err
}
