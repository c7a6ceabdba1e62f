-- The operators, table keys and loops that generated code calls (see codegen.rs).
local host, env, runtime = ...
local operators = host.operators
local fail, to_text, to_lua_number = runtime.fail, runtime.to_text, runtime.to_lua_number

local type, number_type = type, math.type

-- Operators ---------------------------------------------------------------------------------------

for name, operator in pairs(operators) do
  env[name] = operator
end

-- Most values are integers, strings or booleans. These versions handle them without a call into
-- Rust, and must give the same results as operators.rs.

local function are_integers(a, b)
  return number_type(a) == "integer" and number_type(b) == "integer"
end

function env.__add(a, b, line, form)
  -- Without an overflow, the sum is less than `a` exactly if `b` is negative.
  if number_type(a) == "integer" and number_type(b) == "integer" and (a + b < a) == (b < 0) then
    return a + b
  end
  return operators.__add(a, b, line, form)
end

function env.__subtract(a, b, line, form)
  -- It overflows if the signs of `a` and `b` differ, and the result's sign is not that of `a`.
  if are_integers(a, b) and (a ~ b) & (a ~ (a - b)) >= 0 then
    return a - b
  end
  return operators.__subtract(a, b, line, form)
end

function env.__multiply(a, b, line, form)
  -- The product of two numbers from 0 to 2^31 cannot overflow.
  if are_integers(a, b) and (a | b) >> 31 == 0 then
    return a * b
  end
  return operators.__multiply(a, b, line, form)
end

function env.__equal(a, b, line)
  if a == nil or b == nil or (type(a) == "string" and type(b) == "string") or are_integers(a, b) then
    return a == b
  end
  return operators.__equal(a, b, line)
end

function env.__not_equal(a, b, line)
  return not env.__equal(a, b, line)
end

for name, compare_integers in pairs {
  __less = function(a, b) return a < b end,
  __less_or_equal = function(a, b) return a <= b end,
  __greater = function(a, b) return a > b end,
  __greater_or_equal = function(a, b) return a >= b end,
} do
  local compare = operators[name]
  env[name] = function(a, b, line)
    if are_integers(a, b) then
      return compare_integers(a, b)
    end
    if (a == nil or b == nil) and runtime.active_sorts > 0 then
      fail("table.sort has no place for NULL; compare a value such as (a.n or 0)")
    end
    return compare(a, b, line)
  end
end

-- Strings are joined and measured here, because they can hold bytes that are not UTF-8.

function env.__concat(a, b, line)
  if a == nil or b == nil then
    return nil
  end
  a = type(a) == "string" and a or operators.__concat(a, "", line)
  b = type(b) == "string" and b or operators.__concat(b, "", line)

  if #a + #b > 0xFFFF then
    host.check_text_length(#a + #b)
  end
  return a .. b
end

function env.__length(value, line)
  if type(value) == "string" or type(value) == "table" then
    return #value
  end
  return operators.__length(value, line)
end

function env.__to_exact(value, line)
  if number_type(value) == "float" then
    return operators.__to_exact(value, line)
  end
  return value
end

-- NULL where it has no place ----------------------------------------------------------------------

function env.__null_total()
  fail("this total would become NULL; start it at 0, and add a value such as (IN.amount or 0)")
end

function env.__null_key()
  fail('NULL cannot be the key of a table; use a key such as (IN.name or "")')
end

function env.__null_receiver(method)
  fail(string.format(
    "NULL has no method %s; test the value first, as in (x and x:%s(...))", method, method))
end

-- Keys --------------------------------------------------------------------------------------------

-- The one object that stands for each key that is too large to be packed, by its text.
local interned_keys = setmetatable({}, { __mode = "v" })

-- Tables and functions have no order of their own, so they are ranked by their first use as a key.
local key_ranks = setmetatable({}, { __mode = "k" })
local last_rank = 0
runtime.key_ranks = key_ranks

-- Makes equal values the same key of a table.
function env.__key(key, is_stored)
  local key_type = type(key)
  if key_type == "string" or (key_type == "number" and number_type(key) == "integer") then
    return key
  elseif key_type ~= "userdata" and key_type ~= "number" then
    if (key_type == "table" or key_type == "function") and not key_ranks[key] then
      last_rank = last_rank + 1
      key_ranks[key] = last_rank
    elseif key == nil and is_stored then
      env.__null_key()
    end
    return key
  end

  local key, is_boxed = host.canonical_key(key)
  if not is_boxed then
    return key
  end

  local text = to_text(key)
  local interned = interned_keys[text] or key
  interned_keys[text] = interned
  return interned
end

-- Loops -------------------------------------------------------------------------------------------

local function is_decimal(value)
  return type(value) == "userdata"
end

-- Counts from 0, and computes the value of each round exactly.
local function decimal_loop(first, last, step)
  if env.__equal(step, 0) then
    fail("'for' step is zero")
  end

  local span = env.__subtract(env.__to_exact(last), first)
  local last_round = to_lua_number(env.__floor_divide(span, step))
  return 0, last_round, 1, function(round)
    return env.__add(first, env.__multiply(round, step))
  end
end

-- Returns the bounds for Lua's `for`, and then a function if the loop counts in decimals.
function env.__loop(first, last, ...)
  local step = 1
  if select("#", ...) > 0 then
    step = ...
  end
  if number_type(first) and number_type(last) and number_type(step) then
    return first, last, step
  end

  for _, bound in ipairs { first or false, last or false, step or false } do
    if env.type(bound) ~= "number" and not (bound == last and type(bound) == "string") then
      fail("a for loop counts in numbers, and this is " .. host.quoted(bound or nil))
    end
  end

  local has_float = number_type(first) == "float" or number_type(step) == "float"
  if not has_float and (is_decimal(first) or is_decimal(step)) then
    return decimal_loop(first, last, step)
  end
  return to_lua_number(first), to_lua_number(last), to_lua_number(step)
end
