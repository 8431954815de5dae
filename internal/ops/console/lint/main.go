// Command lint runs the linter and the type checker on the console's scripts and styles.
package main

import "github.com/tracefold/tracefold/testenv"

func main() {
	var scope testenv.Scope
	defer scope.Close()
	testenv.LintConsole(&scope)
}
