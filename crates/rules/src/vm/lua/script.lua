-- Adds what a script has beyond rules: variables that last, `write`, and the database functions.
-- script_runner.rs is the Rust side.
local host, env, runtime = ...
local fail, to_text = runtime.fail, runtime.to_text
local format = string.format
local input_names = host.input_names
local result_names = host.result_names

-- A script keeps the same plain tables for all rows.
local input, output, globals, tmp = {}, {}, {}, {}
local current = runtime.current
current.IN, current.OUT, current.globals, current.TMP = input, output, globals, tmp

-- The index of the current row in its batch, from 0.
local row_index = 0

-- Copies of IN ------------------------------------------------------------------------------------

local input_copy_metatable = {
  -- A copy lacks its NULL fields. Reading the name from IN raises the error for a misspelt one.
  __index = function(_, name)
    local _ = runtime.IN[name]
  end,
}
runtime.field_names[input_copy_metatable] = input_names

-- `IN` as a value is a copy, so that it does not change when the next row arrives.
function env.__copy_input()
  local copy = {}
  for name, value in next, input do
    copy[name] = value
  end
  return setmetatable(copy, input_copy_metatable)
end

-- Moving rows in and out --------------------------------------------------------------------------

-- Loops over the columns would take a quarter of a simple script's time, so these two functions
-- are generated with their loops unrolled.

local function generate_function(parameters, body, rest)
  local text = format("local rest = ... return function(%s) %s end", parameters, body)
  return load(text, "=prelude")(rest)
end

-- Lua allows about 250 values in one statement.
local MAX_VALUES_PER_STATEMENT = 200

-- Generates a function that returns a row's output values, from the column `first` on.
local function generate_result_values(first)
  local last = math.min(first + MAX_VALUES_PER_STATEMENT - 1, #result_names)
  local items = {}
  for index = first, last do
    items[#items + 1] = format("row[%q]", result_names[index])
  end

  local rest
  if last < #result_names then
    items[#items + 1] = "rest(row)"
    rest = generate_result_values(last + 1)
  end
  return generate_function("row", "return " .. table.concat(items, ", "), rest)
end

-- Generates a function that fills IN and OUT from the values of a batch.
local function generate_load_row()
  local statements = {}
  for index, name in ipairs(input_names) do
    statements[#statements + 1] = format("input[%q] = values[offset + %d]", name, index)
  end
  for _, name in ipairs(host.copied_names) do
    statements[#statements + 1] = format("output[%q] = input[%q]", name, name)
  end
  return generate_function("input, output, values, offset", table.concat(statements, " "))
end

local result_values = generate_result_values(1)
local load_row = generate_load_row()

-- Builtins ----------------------------------------------------------------------------------------

-- Input columns are accepted too, so that a stored copy of IN can be written.
local is_column = {}
for _, names in ipairs { input_names, result_names } do
  for _, name in ipairs(names) do
    is_column[name] = true
  end
end

local write_row = host.write

function env.write(row, extra_argument)
  if row == nil then
    row = output
  elseif type(row) ~= "table" or extra_argument ~= nil then
    fail("write takes nothing, or one table such as { id = 1 }")
  else
    for name in next, row do
      if not is_column[name] then
        fail(format("OUT has no column `%s`", to_text(name)))
      end
    end
  end
  write_row(row_index, result_values(row))
end

function env.halt(message)
  host.halt(to_text(message or "halted"))
end

function env.delete(table_name, condition, ...)
  host.delete(table_name, to_text(condition), ...)
end

-- `host.query` returns the column names, and a list of values for each row.

function env.query(sql, ...)
  local names, rows = host.query(to_text(sql), ...)

  local is_used = {}
  for _, name in ipairs(names) do
    if is_used[name] then
      host.halt(format("two columns of the query are called `%s`; rename one with AS", name))
    end
    is_used[name] = true
  end

  for number, values in ipairs(rows) do
    local row = {}
    for index, name in ipairs(names) do
      row[name] = values[index]
    end
    rows[number] = row
  end
  return rows
end

function env.query_value(sql, ...)
  local _, rows = host.query(to_text(sql), ...)
  return rows[1] and rows[1][1]
end

function env.query_list(sql, ...)
  local _, rows = host.query(to_text(sql), ...)

  local list = {}
  for _, values in ipairs(rows) do
    list[#list + 1] = values[1]
  end
  return list
end

function env.query_map(sql, ...)
  local names, rows = host.query(to_text(sql), ...)
  if #names ~= 2 then
    host.halt("query_map needs two columns, the key and the value")
  end

  local map = {}
  for _, values in ipairs(rows) do
    local key = env.__key(values[1])
    local value = values[2]
    if key ~= nil then
      if map[key] ~= nil and env.__not_equal(map[key], value) then
        local message = "query_map: the key %s occurs twice, with different values"
        host.halt(format(message, host.quoted(key)))
      end
      map[key] = value
    end
  end
  return map
end

-- Entry points ------------------------------------------------------------------------------------

local start_row = host.start_row

-- Returns how many rows it has run. If their steps are counted, Rust may end the batch early.
local function run_batch(row_count, is_counted, values)
  local width = #input_names
  local uses_tmp = host.uses_tmp

  for index = 0, row_count - 1 do
    if is_counted and index > 0 and not start_row() then
      return index
    end

    row_index = index
    load_row(input, output, values, index * width)
    if uses_tmp and next(tmp) then
      env.table.clear(tmp)
    end
    globals.row()
  end
  return row_count
end

function runtime.start(script)
  local entry_points = {}

  function entry_points.begin()
    local IN, OUT = runtime.IN, runtime.OUT
    return xpcall(script, runtime.on_error, input, output, globals, IN, OUT, tmp)
  end

  -- Takes the values of a batch, one row after another, and stops at the first row that fails.
  function entry_points.row(row_count, is_counted, ...)
    return xpcall(run_batch, runtime.on_error, row_count, is_counted, { ... })
  end

  function entry_points.current_row()
    return row_index
  end

  function entry_points.complete()
    env.table.clear(input)
    env.table.clear(tmp)
    if globals.complete == nil then
      return true
    end
    return xpcall(globals.complete, runtime.on_error)
  end

  return entry_points
end
