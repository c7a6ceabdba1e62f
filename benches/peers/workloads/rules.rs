//! Rules and scripts.

use super::{Workload, contenders::*};
use crate::data::join;

pub fn all() -> Vec<Workload> {
    vec![
        many_rules(),
        lua_strings(),
        lua_functions(),
        running_total(),
        running_decimals(),
    ]
}

/// Each rule in Lua and in SQL.
const RULES: [(&str, &str); 20] = [
    ("IN.qty * IN.price", "qty * price"),
    (
        "uRound(IN.price * (1 - IN.rebate), 2)",
        "round(price * (1 - rebate), 2)",
    ),
    (
        "IN.qty > 10 and 'bulk' or 'single'",
        "if(qty > 10, 'bulk', 'single')",
    ),
    (
        "IN.price >= 500 and IN.state == 'paid'",
        "price >= 500 AND state = 'paid'",
    ),
    ("uFirstNotNull(IN.memo, 'none')", "coalesce(memo, 'none')"),
    ("IN.client % 16", "client % 16"),
    ("uYear(IN.sold)", "year(sold)"),
    ("uQuarter(IN.sold)", "quarter(sold)"),
    ("uDate(IN.sold, '+30 days')", "sold + 30"),
    (
        "uDate(IN.sold, 'start of month')",
        "date_trunc('month', sold)::date",
    ),
    (
        "uDaysBetween('2020-01-01', IN.sold)",
        "sold - DATE '2020-01-01'",
    ),
    ("IN.sold >= '2024-07-01'", "sold >= DATE '2024-07-01'"),
    (
        "uFormatDate('%d.%m.%Y', IN.sold)",
        "strftime(sold, '%d.%m.%Y')",
    ),
    (
        r"uRegexTest(IN.item, '^[a-m].* \\d{3}$')",
        r"regexp_matches(item, '^[a-m].* \d{3}$')",
    ),
    (
        r"uRegexExtract(IN.item, '\\d+$')",
        r"regexp_extract(item, '\d+$')",
    ),
    (
        "uRegexReplace(IN.item, '[aeiou]', '_')",
        "regexp_replace(item, '[aeiou]', '_', 'g')",
    ),
    ("uUpper(uLeft(IN.state, 3))", "upper(left(state, 3))"),
    ("IN.state .. '-' .. IN.id", "state || '-' || id"),
    ("uLength(uTrim(IN.item))", "length(trim(item))"),
    ("uLStuff(IN.client, 8, '0')", "lpad(client::text, 8, '0')"),
];

fn many_rules() -> Workload {
    let rules = join(RULES.iter().enumerate(), "\n", |(index, (lua, _))| {
        format!("OUT.r{index} = {lua}")
    });
    let columns = join(RULES.iter().enumerate(), ", ", |(index, (_, sql))| {
        format!("{sql} AS r{index}")
    });

    Workload {
        name: "rules",
        description: "A million rows through 20 rules with conditions, dates and patterns",
        inputs: &["million.csv"],
        contenders: vec![
            rowstep(&[&sales_source("million.csv"), &calculator(&rules)]),
            duckdb(&format!("SELECT *, {columns} FROM sales('million.csv')")),
        ],
        ..Workload::default()
    }
}

fn lua_strings() -> Workload {
    let rules = r#"OUT.number = IN.item:match("%d+$")
        OUT.label = string.format("%s-%06d", IN.state:sub(1, 2):upper(), IN.client)
        OUT.tidy = IN.item:gsub("%s+", "_")"#;
    let query = r"SELECT *, regexp_extract(item, '\d+$') AS number,
            printf('%s-%06d', upper(left(state, 2)), client) AS label,
            regexp_replace(item, '\s+', '_', 'g') AS tidy
        FROM sales('sales.csv')";

    Workload {
        name: "lua-strings",
        description: "Rules with `match`, `gsub` and `string.format`",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), &calculator(rules)]),
            duckdb(query),
        ],
        ..Workload::default()
    }
}

const TAX_MODULE: &str = "local tax = {}
function tax.gross(net, rate) return uRound(net * (1 + rate), 2) end
return tax";

fn lua_functions() -> Workload {
    let rules = "local tax = require('tax')
        local rates = { paid = 0.19, sent = 0.07 }
        local function size(qty)
          if qty >= 15 then return 'large' elseif qty >= 5 then return 'medium' end
          return 'small'
        end
        if IN.qty <= 0 then error('the quantity must be positive') end
        OUT.size = size(math.abs(IN.qty))
        OUT.gross = uRound(tax.gross(IN.price, rates[IN.state] or 0), 2)";
    let rules = calculator(rules).replace("input =", "columns.gross = 'decimal(12,2)', input =");
    let query = "SELECT *,
            CASE WHEN qty <= 0 THEN error('the quantity must be positive')
                WHEN qty >= 15 THEN 'large' WHEN qty >= 5 THEN 'medium' ELSE 'small' END AS size,
            round(price * (1 + CASE state WHEN 'paid' THEN 0.19 WHEN 'sent' THEN 0.07 ELSE 0 END),
                2) AS gross
        FROM sales('sales.csv')";

    Workload {
        name: "lua-functions",
        description: "Rules with a constant table, a local function, a module and a guard",
        setup: format!("echo '{TAX_MODULE}' > tax.lua"),
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), &rules]),
            duckdb(query),
        ],
        ..Workload::default()
    }
}

fn running_total() -> Workload {
    let script = "sums = { kind = 'script', input = 'sales', script = '''
        local sums = {}
        function row()
          sums[IN.client] = (sums[IN.client] or 0) + IN.qty
          OUT.id, OUT.client, OUT.so_far = IN.id, IN.client, sums[IN.client]
          write()
        end''', columns = { id = 'integer', client = 'integer', so_far = 'integer' } }";
    let miller = "@sums[$client] += $qty; \
                  $* = {\"id\": $id, \"client\": $client, \"so_far\": @sums[$client]}";

    Workload {
        name: "running",
        description: "A script's running total",
        goal: "0.1",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), script]),
            Contender::new(
                "Miller",
                "mlr --csv put -f script sales.csv > out.csv",
                miller,
            ),
        ],
        is_scaled: true,
        ..Workload::default()
    }
}

fn running_decimals() -> Workload {
    let script = "sums = { kind = 'script', input = 'sales', script = '''
        local sums = {}
        function row()
          sums[IN.client] = (sums[IN.client] or 0) + IN.qty * IN.price
          OUT.id, OUT.client, OUT.so_far = IN.id, IN.client, sums[IN.client]
          write()
        end''', columns = { id = 'integer', client = 'integer', so_far = 'decimal(18,2)' } }";
    let query = "SELECT id, client,
            sum(qty * price) OVER (PARTITION BY client ORDER BY id ROWS UNBOUNDED PRECEDING) AS so_far
        FROM sales('sales.csv') ORDER BY id";

    Workload {
        name: "running-decimals",
        description: "A script's running total of decimals",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), script]),
            duckdb(query),
        ],
        ..Workload::default()
    }
}
