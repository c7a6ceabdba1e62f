-- The `string` and `utf8` libraries. As in Lua, they work on bytes.
local host, env, runtime = ...
local fail, converting = runtime.fail, runtime.converting
local to_text, check_text_length = runtime.to_text, runtime.check_text_length
local to_integer, to_lua_number = runtime.to_integer, runtime.to_lua_number

local type, number_type = type, math.type
local pack, unpack, concat = table.pack, table.unpack, table.concat
local sub, format = string.sub, string.format

-- Wraps one of Lua's own functions that takes a text, and then up to two positions and a flag.
local function on_text(lua_function)
  return function(text, first, last, flag)
    return lua_function(to_text(text), to_lua_number(first), to_lua_number(last), flag)
  end
end

local string_library = {
  char = converting(string.char, to_lua_number),
  pack = converting(string.pack, to_lua_number),
  packsize = string.packsize,
  unpack = converting(string.unpack, to_lua_number),
}

for _, name in ipairs { "byte", "len", "reverse", "sub" } do
  string_library[name] = on_text(string[name])
end

for _, name in ipairs { "upper", "lower" } do
  local change_case = host[name]
  string_library[name] = function(text)
    if text == nil then
      return nil
    end
    return change_case(to_text(text))
  end
end

function string_library.rep(text, count, separator)
  text = to_text(text)
  count = to_integer(count)
  separator = to_text(separator or "")

  local length = #text + #separator
  -- The product is a float, so that it cannot wrap around.
  check_text_length((length + 0.0) * count)
  return length == 0 and "" or string.rep(text, count, separator)
end

-- Patterns ----------------------------------------------------------------------------------------

-- The position at which a search starts. A negative position counts from the end.
local function start_position(text, start)
  start = to_integer(start or 1)
  if start < 0 then
    start = #text + start + 1
  end
  return math.max(start, 1)
end

-- Takes the results of `host.find_pattern`, and returns the captures, or else the whole match.
local function captures(text, first, last, ...)
  if not first then
    return nil
  elseif select("#", ...) > 0 then
    return ...
  end
  return sub(text, first, last)
end

function string_library.find(text, pattern, start, is_plain)
  text = to_text(text)
  return host.find(text, to_text(pattern), start_position(text, start), is_plain)
end

function string_library.match(text, pattern, start)
  text = to_text(text)
  return captures(text, host.find_pattern(text, to_text(pattern), start_position(text, start)))
end

-- Iterates over the matches, each as the packed results of `host.find_pattern`.
local function each_match(text, pattern, start)
  local previous_last
  return function()
    local found = pack(host.find_pattern(text, pattern, start))
    -- As in Lua, an empty match cannot be where the previous match ended.
    if found[1] and found[2] == previous_last then
      found = pack(host.find_pattern(text, pattern, start + 1))
    end

    if found[1] then
      previous_last = found[2]
      start = previous_last + 1
      return found
    end
  end
end

function string_library.gmatch(text, pattern, start)
  text = to_text(text)
  -- In gmatch, a leading ^ is an ordinary character.
  pattern = string.gsub(to_text(pattern), "^%^", "%%^")

  local next_match = each_match(text, pattern, start_position(text, start))
  return function()
    local found = next_match()
    if found then
      return captures(text, unpack(found))
    end
  end
end

-- What gsub replaces one match with. False or nil keeps the match.
local function replacement_for(replacement, captured)
  if type(replacement) == "function" then
    return (replacement(unpack(captured)))
  end
  return replacement[captured[1]]
end

function string_library.gsub(text, pattern, replacement, max_count)
  text = to_text(text)
  pattern = to_text(pattern)
  max_count = to_integer(max_count or math.maxinteger)

  -- A NULL replacement is a mistake only if there is something to replace.
  if replacement == nil and (max_count <= 0 or not each_match(text, pattern, 1)()) then
    return text, 0
  end
  if type(replacement) ~= "function" and type(replacement) ~= "table" then
    return host.replace(text, pattern, to_text(replacement), max_count)
  end

  local is_anchored = sub(pattern, 1, 1) == "^"
  max_count = math.min(max_count, is_anchored and 1 or math.maxinteger)

  local parts = {}
  local copied_up_to = 0
  local result_length = #text
  local next_match = each_match(text, pattern, 1)
  while #parts < max_count do
    local found = next_match()
    if not found then
      break
    end

    local first, last = found[1], found[2]
    local matched = sub(text, first, last)
    local captured = { captures(text, unpack(found)) }
    local new_text = to_text(replacement_for(replacement, captured) or matched)

    parts[#parts + 1] = sub(text, copied_up_to + 1, first - 1) .. new_text
    copied_up_to = last
    result_length = result_length + #new_text - #matched
    check_text_length(result_length)
  end
  return concat(parts) .. sub(text, copied_up_to + 1), #parts
end

-- string.format -----------------------------------------------------------------------------------

local FORMAT_SPECIFIER = "%%([-+ #0]*)(%d?%d?)(%.?%d?%d?)(.?)"

-- As with `..`, the result is nil if any value is nil.
function string_library.format(template, ...)
  local is_formatted, formatted = host.format(template, ...)
  if is_formatted then
    return formatted
  end

  local args = pack(...)
  local index = 0
  local has_nil = false

  local function expand(flags, width, precision, conversion)
    if conversion == "%" and flags .. width .. precision == "" then
      return conversion
    end

    index = index + 1
    -- %p would show an address, which differs from run to run.
    if index > args.n or conversion == "p" then
      fail(format("string.format has no value for %%%s", conversion))
    end

    local value = args[index]
    local is_opaque = type(value) == "userdata"
    if value == nil then
      has_nil = true
      return ""
    elseif conversion == "s" or (conversion == "q" and is_opaque) then
      value = to_text(value)
    elseif conversion == "f" and (is_opaque or number_type(value) == "integer") then
      -- An integer or a decimal must not go through a float.
      local fits, text = host.format("%" .. flags .. width .. precision .. "f", value)
      return fits and text or fail(host.quoted(value) .. " does not fit %f")
    elseif is_opaque then
      value = to_lua_number(value)
    end
    return format("%" .. flags .. width .. precision .. conversion, value)
  end

  local result = string.gsub(to_text(template), FORMAT_SPECIFIER, expand)
  if has_nil then
    return nil
  end
  return result
end

runtime.add_library("string", string_library)

-- Makes `text:upper()` use the library above, and not Lua's own.
getmetatable("").__index = string_library

-- utf8 --------------------------------------------------------------------------------------------

local utf8_library = {
  charpattern = utf8.charpattern,
  char = converting(utf8.char, to_lua_number),
}

for _, name in ipairs { "codepoint", "codes", "len", "offset" } do
  utf8_library[name] = on_text(utf8[name])
end

runtime.add_library("utf8", utf8_library)
