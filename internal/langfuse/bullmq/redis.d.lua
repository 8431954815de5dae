---@meta
-- What Redis gives a script, for the type checker.

---@type string[]
KEYS = {}

---@type string[]
ARGV = {}

---@type {call: fun(command: string, ...: string|number): any}
redis = {}
