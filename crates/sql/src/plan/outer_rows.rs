//! Joins subqueries to the rows of the query around them.
//!
//! A filter on `EXISTS`, `NOT EXISTS` or `IN` becomes a semi or an anti join. Any other subquery
//! becomes aggregates of its rows, which are joined to each outer row:
//!
//! | Subquery | Aggregates |
//! |---|---|
//! | `(SELECT v ...)` | The first `v`, and a count, since a second row is an error |
//! | `EXISTS` | A count |
//! | `x < ANY`, and the like | The least or greatest `v`, and counts that tell whether a `v` is NULL |
//! | `x IN` | A count of the rows where `v = x`, and the same counts |

use std::sync::Arc;

use arrow_array::{ArrayRef, cast::AsArray, types::Int64Type};
use arrow_schema::DataType;
use datafusion::{
    common::{
        Column, DFSchema, ScalarValue, exec_err, plan_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions_aggregate::{
        count::count_udaf,
        first_last::first_value_udaf,
        min_max::{max, min},
    },
    logical_expr::{
        Aggregate, BinaryExpr, Expr, ExprSchemable, JoinType, LogicalPlan, MaterializedCte,
        MaterializedCteId, MaterializedCtePlan, MaterializedCteScan, Operator, binary_expr,
        expr::{InSubquery, SetComparison, SetQuantifier},
        lit,
        utils::{conjunction, disjunction},
        when,
    },
};

use super::{
    Names, column_exprs,
    correlation::{Domain, Lifted, Outer, or_value_for_no_rows, outer_columns},
    filter, join, named, project,
    subqueries::{is_repeatable, is_subquery},
};
use crate::{
    errors::SUBQUERY_HAS_SEVERAL_ROWS,
    semantics::{Kernel, SqlType},
};

fn count(value: Expr) -> Expr {
    count_udaf().call(vec![value])
}

fn count_rows() -> Expr {
    count(lit(1i64))
}

/// The result of a test of several rows: true if one matches, or else NULL if one is in doubt.
fn true_or_unknown(has_match: Expr, is_in_doubt: Expr) -> Result<Expr> {
    when(has_match, lit(true))
        .when(is_in_doubt, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(false))
}

/// The rows of an outer query, to which the results of its subqueries are joined one by one.
pub(super) struct OuterRows<'a> {
    /// The rows as they came.
    source: LogicalPlan,
    /// The joins so far. Each is applied in `finish`, when it is known whether the source is stored.
    steps: Vec<Step>,
    /// The source with all steps applied.
    plan: LogicalPlan,
    /// Set if the source is read several times, and could give other rows each time.
    stored_as: Option<MaterializedCteId>,
    names: &'a Names,
}

enum Step {
    Join(Lifted, JoinType),
    Filter(Expr),
}

impl Step {
    fn apply(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match self {
            Step::Join(right, join_type) => join(
                plan,
                right.plan.clone(),
                *join_type,
                right.conditions.clone(),
            ),
            Step::Filter(condition) => filter(plan, vec![condition.clone()]),
        }
    }
}

/// A subquery whose columns have been given unique names.
struct Subquery {
    plan: LogicalPlan,
    values: Vec<Expr>,
}

impl<'a> OuterRows<'a> {
    pub fn new(source: LogicalPlan, names: &'a Names) -> OuterRows<'a> {
        OuterRows {
            plan: source.clone(),
            source,
            steps: Vec::new(),
            stored_as: None,
            names,
        }
    }

    pub fn outer(&self) -> Outer<'a> {
        Outer {
            schema: self.plan.schema().clone(),
            names: self.names,
        }
    }

    fn add(&mut self, step: Step) -> Result<()> {
        self.plan = step.apply(std::mem::take(&mut self.plan))?;
        self.steps.push(step);
        Ok(())
    }

    pub fn join(&mut self, right: Lifted, join_type: JoinType) -> Result<()> {
        self.add(Step::Join(right, join_type))
    }

    /// Returns what `reader` makes of the rows.
    pub fn finish(
        self,
        reader: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let plan = reader(self.plan)?;
        let Some(id) = self.stored_as else {
            return Ok(plan);
        };
        let stored = MaterializedCte::try_new(id, "outer", Arc::new(self.source), Arc::new(plan))?;
        Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(
            stored,
        )))
    }

    /// A second reading of the source, which has exactly the rows of the first.
    fn read_source_again(&mut self) -> Result<LogicalPlan> {
        let can_be_stored = outer_columns(&self.source).is_empty();
        if self.stored_as.is_none() && (!can_be_stored || is_repeatable(&self.source)?) {
            return Ok(self.source.clone());
        }

        let id = *self.stored_as.get_or_insert_with(MaterializedCteId::next);
        let scan = MaterializedCteScan::new(id, "outer", self.source.schema().clone());
        let scan = LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan));
        self.plan = self
            .steps
            .iter()
            .try_fold(scan.clone(), |plan, step| step.apply(plan))?;
        Ok(scan)
    }

    fn domain<'o>(&mut self, outer: &'o Outer<'o>, columns: Vec<Column>) -> Result<Domain<'o>> {
        let mut rows = self.read_source_again()?;
        // One subquery can be compared with the result of another.
        if !columns
            .iter()
            .all(|column| rows.schema().has_column(column))
        {
            rows = self.plan.clone();
        }
        Ok(Domain {
            outer,
            rows,
            columns,
            is_distinct: true,
        })
    }

    /// Evaluates a plan for each value of the outer columns that it reads.
    pub fn by_domain(&mut self, plan: LogicalPlan) -> Result<Lifted> {
        let outer = self.outer();
        let domain = self.domain(&outer, outer.columns_read_by(&plan))?;
        let evaluated = domain.evaluate(plan)?;
        Ok(Lifted {
            conditions: domain.join_conditions(&evaluated),
            plan: evaluated.plan,
        })
    }

    fn subquery(&self, plan: &LogicalPlan) -> Result<Subquery> {
        let mut exprs = Vec::new();
        let mut values = Vec::new();
        for value in column_exprs(plan.schema()) {
            let column = self.names.column("value");
            exprs.push(named(value, &column));
            values.push(Expr::Column(column));
        }
        let plan = project(plan.clone(), exprs)?;
        Ok(Subquery { plan, values })
    }

    /// An expression of the outer query as one of a subquery.
    fn as_outer_reference(&self, expr: Expr) -> Result<Expr> {
        let schema = self.plan.schema();
        let converted = expr.transform_up(|part| {
            let Expr::Column(column) = part else {
                return Ok(Transformed::no(part));
            };
            let (table, field) = schema.qualified_field_from_column(&column)?;
            let reference = Expr::OuterReferenceColumn(field.clone(), Column::from((table, field)));
            Ok(Transformed::yes(reference))
        });
        Ok(converted?.data)
    }

    /// Keeps the rows that meet a condition of a filter.
    pub fn keep_where(&mut self, condition: Expr) -> Result<()> {
        let (rows, join_type) = match condition {
            Expr::Exists(exists) => {
                let rows = self.subquery(&exists.subquery.subquery)?.plan;
                let is_anti = exists.negated;
                (
                    rows,
                    if is_anti {
                        JoinType::LeftAnti
                    } else {
                        JoinType::LeftSemi
                    },
                )
            }
            Expr::InSubquery(test) if !test.negated => {
                let mut subquery = self.subquery(&test.subquery.subquery)?;
                let operand = self.replace_subqueries(*test.expr)?;
                let operands = row_values(operand, &mut subquery);
                let equalities = self.equalities(&operands, &subquery)?;
                (filter(subquery.plan, equalities)?, JoinType::LeftSemi)
            }
            other => {
                let condition = self.replace_subqueries(other)?;
                return self.add(Step::Filter(condition));
            }
        };

        let outer = self.outer();
        let right = match outer.lift_conditions(&rows)? {
            Some(lifted) => {
                let conditions = lifted.conditions.into_iter().map(|c| outer.localize(c));
                Lifted {
                    plan: lifted.plan,
                    conditions: conditions.collect::<Result<_>>()?,
                }
            }
            None => self.by_domain(rows)?,
        };
        self.join(right, join_type)
    }

    /// The conditions under which a row of a subquery equals these values of the outer query.
    fn equalities(&self, operands: &[Expr], subquery: &Subquery) -> Result<Vec<Expr>> {
        let pairs = operands.iter().zip(&subquery.values);
        pairs
            .map(|(operand, value)| Ok(self.as_outer_reference(operand.clone())?.eq(value.clone())))
            .collect()
    }

    /// Replaces each subquery in an expression by columns that are joined to the rows.
    pub fn replace_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|part| {
            if !is_subquery(&part) {
                return Ok(Transformed::no(part));
            }
            let value = match part {
                Expr::ScalarSubquery(scalar) => self.scalar(&scalar.subquery)?,
                Expr::Exists(exists) => {
                    let rows = self.subquery(&exists.subquery.subquery)?.plan;
                    negated_if(exists.negated, self.has_rows(rows)?)
                }
                Expr::InSubquery(InSubquery {
                    expr,
                    subquery,
                    negated,
                }) => negated_if(negated, self.is_in(*expr, &subquery.subquery)?),
                Expr::SetComparison(comparison) => self.set_comparison(comparison)?,
                other => other,
            };
            Ok(Transformed::yes(value))
        });
        Ok(replaced?.data)
    }

    /// Joins aggregates of a subquery's rows to each outer row, and returns their values.
    fn aggregate(&mut self, rows: LogicalPlan, calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let columns: Vec<Column> = calls.iter().map(|_| self.names.column("total")).collect();
        let pairs = calls.iter().zip(&columns);
        let named_calls: Vec<Expr> = pairs
            .map(|(call, column)| named(call.clone().unalias(), column))
            .collect();

        let groups = match self.group_by_equalities(&rows, &named_calls)? {
            Some(groups) => groups,
            None => self.group_by_domain(rows, named_calls)?,
        };
        self.join(groups, JoinType::Left)?;

        let pairs = columns.into_iter().zip(&calls);
        pairs
            .map(|(column, call)| or_value_for_no_rows(column, call, &self.plan))
            .collect()
    }

    /// A subquery that only compares its own values with outer ones by `=` can group by its own.
    fn group_by_equalities(&self, rows: &LogicalPlan, calls: &[Expr]) -> Result<Option<Lifted>> {
        let outer = self.outer();
        if calls.iter().any(|call| outer.is_read_by(call)) {
            return Ok(None);
        }
        let Some(lifted) = outer.lift_conditions(rows)? else {
            return Ok(None);
        };

        let mut keys = Vec::new();
        let mut conditions = Vec::new();
        for condition in lifted.conditions {
            let Some((own, other)) = split_equality(condition, lifted.plan.schema(), &outer) else {
                return Ok(None);
            };
            let key = self.names.column("key");
            keys.push(named(own, &key));
            conditions.push(outer.localize(other)?.eq(Expr::Column(key)));
        }

        let groups = Aggregate::try_new(Arc::new(lifted.plan), keys, calls.to_vec())?;
        let plan = LogicalPlan::Aggregate(groups);
        Ok(Some(Lifted { plan, conditions }))
    }

    fn group_by_domain(&mut self, rows: LogicalPlan, calls: Vec<Expr>) -> Result<Lifted> {
        let outer = self.outer();
        let total = Aggregate::try_new(Arc::new(rows.clone()), Vec::new(), calls.clone())?;
        let columns = outer.columns_read_by(&LogicalPlan::Aggregate(total));
        let domain = self.domain(&outer, columns)?;

        let evaluated = domain.evaluate(rows)?;
        let conditions = domain.join_conditions(&evaluated);
        let calls = calls
            .into_iter()
            .map(|call| domain.bind(call, &evaluated.columns));
        let calls = calls.collect::<Result<_>>()?;
        let keys = evaluated.columns.into_iter().map(Expr::Column).collect();

        let groups = Aggregate::try_new(Arc::new(evaluated.plan), keys, calls)?;
        let plan = LogicalPlan::Aggregate(groups);
        Ok(Lifted { plan, conditions })
    }

    fn has_rows(&mut self, rows: LogicalPlan) -> Result<Expr> {
        let row_count = self.aggregate(rows, vec![count_rows()])?.remove(0);
        Ok(row_count.gt(lit(0i64)))
    }

    fn scalar(&mut self, plan: &LogicalPlan) -> Result<Expr> {
        if let LogicalPlan::Projection(projection) = plan
            && let LogicalPlan::Aggregate(total) = &*projection.input
            && total.group_expr.is_empty()
        {
            return self.scalar_of_total(projection.expr[0].clone().unalias(), total);
        }

        let subquery = self.subquery(plan)?;
        let calls = vec![first_value_udaf().call(subquery.values), count_rows()];
        Ok(OnlyValue.call(self.aggregate(subquery.plan, calls)?))
    }

    /// A subquery that aggregates without GROUP BY has exactly one row.
    fn scalar_of_total(&mut self, value: Expr, total: &Aggregate) -> Result<Expr> {
        let totals = self.aggregate((*total.input).clone(), total.aggr_expr.clone())?;

        let value = value.transform_up(|part| match &part {
            Expr::Column(column) => {
                let index = total.schema.index_of_column(column)?;
                Ok(Transformed::yes(totals[index].clone()))
            }
            _ => Ok(Transformed::no(part)),
        })?;
        self.outer().localize(value.data)
    }

    fn is_in(&mut self, operand: Expr, plan: &LogicalPlan) -> Result<Expr> {
        let mut subquery = self.subquery(plan)?;
        let operands = row_values(operand, &mut subquery);
        let equalities = self.equalities(&operands, &subquery)?;
        let has_match = self.has_rows(filter(subquery.plan.clone(), equalities.clone())?)?;

        if let [operand] = &operands[..] {
            let calls = vec![count_rows(), count(subquery.values[0].clone())];
            let counts = self.aggregate(subquery.plan, calls)?;
            return true_or_unknown(has_match, meets_null(operand, &counts[0], &counts[1]));
        }

        // Two rows are in doubt only if one has a NULL. Testing each side for that first leaves few
        // pairs to compare.
        let are_in_doubt = conjunction(equalities).map(Expr::is_null);
        let outer_values = operands.into_iter().map(|v| self.as_outer_reference(v));
        let mut is_in_doubt = lit(false);
        for side in [outer_values.collect::<Result<_>>()?, subquery.values] {
            let has_null = disjunction(side.into_iter().map(Expr::is_null));
            let conditions = has_null.into_iter().chain(are_in_doubt.clone()).collect();
            is_in_doubt =
                is_in_doubt.or(self.has_rows(filter(subquery.plan.clone(), conditions)?)?);
        }
        true_or_unknown(has_match, is_in_doubt)
    }

    fn set_comparison(&mut self, comparison: SetComparison) -> Result<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let plan = &comparison.subquery.subquery;
        let operand = *comparison.expr;

        // A comparison holds for all rows unless its opposite holds for any.
        let is_all = comparison.quantifier == SetQuantifier::All;
        let operator = match comparison.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq if is_all => comparison.op.negate(),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => Some(comparison.op),
            _ => None,
        };
        let Some(operator) = operator else {
            return plan_err!("ANY and ALL need one of =, <>, <, <=, > and >=; use EXISTS");
        };
        if operator == Eq {
            return Ok(negated_if(is_all, self.is_in(operand, plan)?));
        }

        let subquery = self.subquery(plan)?;
        let value = subquery.values[0].clone();
        let calls = vec![
            count_rows(),
            count(value.clone()),
            min(value.clone()),
            max(value),
        ];
        let totals = self.aggregate(subquery.plan, calls)?;

        let with_least = binary_expr(operand.clone(), operator, totals[2].clone());
        let with_greatest = binary_expr(operand.clone(), operator, totals[3].clone());
        let is_in_doubt = meets_null(&operand, &totals[0], &totals[1]);
        let for_any = true_or_unknown(with_least.or(with_greatest), is_in_doubt)?;
        Ok(negated_if(is_all, for_any))
    }
}

fn negated_if(is_negated: bool, condition: Expr) -> Expr {
    if is_negated { !condition } else { condition }
}

/// Whether comparing an operand with each value of a subquery gives NULL at least once.
fn meets_null(operand: &Expr, row_count: &Expr, value_count: &Expr) -> Expr {
    let has_null_value = value_count.clone().lt(row_count.clone());
    let has_rows = row_count.clone().gt(lit(0i64));
    has_null_value.or(has_rows.and(operand.clone().is_null()))
}

/// The values before an IN. DataFusion has checked that its subquery has a column for each.
fn row_values(operand: Expr, subquery: &mut Subquery) -> Vec<Expr> {
    match operand {
        // `parse::rows` has put a constant first on both sides.
        Expr::ScalarFunction(mut row) if subquery.values.len() > 1 => {
            subquery.values.remove(0);
            row.args.split_off(1)
        }
        value => vec![value],
    }
}

/// In standard SQL such an aggregate belongs to the outer query.
pub(super) fn reads_only_outer_columns(call: &Expr) -> bool {
    call.contains_outer() && !call.any_column_refs()
}

/// The two sides of `own = outer`. `None` for any other condition, or if several of the subquery's
/// values could equal one outer value because the types differ.
fn split_equality(condition: Expr, schema: &DFSchema, outer: &Outer) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = condition
    else {
        return None;
    };
    let (own, other) = if outer.is_read_by(&left) {
        (*right, *left)
    } else {
        (*left, *right)
    };

    let own_type = SqlType::of(&own.get_type(schema).ok()?);
    let other_type = SqlType::of(&other.get_type(schema).ok()?);
    let is_one_to_one = own_type == other_type || own_type.is_exact() && other_type.is_exact();
    let is_separate = !outer.is_read_by(&own) && !other.any_column_refs();
    (is_one_to_one && is_separate).then_some((own, other))
}

/// Takes the first value of a subquery and its number of rows, and fails if there are several.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyValue;

impl Kernel for OnlyValue {
    fn name(&self) -> &str {
        "only_value"
    }

    fn result_type(&self, argument_types: &[DataType]) -> Result<DataType> {
        Ok(argument_types[0].clone())
    }

    fn evaluate(&self, arguments: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
        let row_counts = arguments[1].as_primitive::<Int64Type>();
        if row_counts.iter().any(|count| count > Some(1)) {
            return exec_err!("{SUBQUERY_HAS_SEVERAL_ROWS}");
        }
        Ok(arguments[0].clone())
    }
}
