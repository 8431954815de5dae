// Command lintclients runs the linters and type checkers of the programs in tests/e2e/clients and frameworks,
// of testenv/chdb, of the docs' billing consumer, and of the Lua script.
package main

import "github.com/tracefold/tracefold/testenv"

func main() {
	var scope testenv.Scope
	defer scope.Close()
	testenv.LintClients(&scope)
	testenv.LintFrameworks(&scope)
	testenv.LintChdb(&scope)
	testenv.LintBilling(&scope)
	testenv.LintLua(&scope)
}
