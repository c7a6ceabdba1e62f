//! Arithmetic that cannot wrap around or truncate. DataFusion's own does both.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type, Float64Type},
};
use arrow_schema::{ArrowError, DataType};
use datafusion::{
    arrow::compute::{CastOptions, cast_with_options, kernels::numeric},
    common::{DFSchema, ScalarValue, exec_datafusion_err, plan_err},
    error::Result,
    logical_expr::{
        ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::BinaryOperator,
};

use super::types::outward;
use crate::flow::cast;
use crate::{
    flow::{Builder, Cells, data_type},
    model::{Decimal, Type, Value},
};

/// A sum of up to a billion values this long cannot leave the 128 or the 256 bits that it is kept in.
const SUMMABLE: [u8; 2] = [29, 66];
const FLOAT_OVERFLOW: &str = "the result is too large for a float";
pub const WIDEN: &str = "rowstep_widen";
pub const NARROW: &str = "rowstep_narrow";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Makes the argument of a `sum` wide enough that the sum cannot wrap around.
    Widen,
    /// Makes a sum of integers an integer again.
    Narrow,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Operation, Signature);

fn function(operation: Operation, arguments: usize) -> ScalarUDF {
    ScalarUDF::new_from_impl(Checked(operation, Signature::any(arguments, Volatility::Immutable)))
}

pub fn functions() -> [Arc<ScalarUDF>; 2] {
    [Operation::Widen, Operation::Narrow].map(|operation| Arc::new(function(operation, 1)))
}

fn number(ty: &DataType) -> Option<Type> {
    if ty.is_null() { Some(Type::Integer) } else { ty.is_numeric().then(|| outward(ty, false)) }
}

impl Operation {
    fn result(self, arguments: &[DataType]) -> Option<Type> {
        let (a, b) = (number(arguments.first()?)?, number(arguments.last()?)?);
        let (Some((whole_a, scale_a)), Some((whole_b, scale_b))) = (a.digits(), b.digits()) else {
            return Some(Type::Float);
        };
        Some(match (self, a, b) {
            (Operation::Widen, Type::Integer, _) => Type::decimal(19, 0),
            // One more digit tells its sum from that of integers.
            (Operation::Widen, Type::Decimal { precision: 19, scale: 0 }, _) => Type::decimal(20, 0),
            (Operation::Widen, Type::Decimal { precision, scale }, _) if precision > SUMMABLE[0] => {
                Type::Decimal { precision: precision.clamp(39, SUMMABLE[1]).max(scale), scale }
            }
            (Operation::Narrow, Type::Decimal { precision: 29, scale: 0 }, _) => Type::Integer,
            (Operation::Widen | Operation::Narrow, ..) => a,
            (Operation::Divide, Type::Integer, Type::Integer) => Type::Float,
            (_, Type::Integer, Type::Integer) => Type::Integer,
            (Operation::Add | Operation::Subtract, ..) => Type::decimal(whole_a.max(whole_b) + 1, scale_a.max(scale_b)),
            (Operation::Multiply, ..) => Type::decimal(whole_a + whole_b, scale_a + scale_b),
            (Operation::Divide, ..) => Type::decimal(whole_a + scale_b, scale_a + u32::from(Decimal::DIVISION_PLACES)),
        })
    }

    fn divide(a: &ArrayRef, b: &ArrayRef, result: Type) -> Result<ArrayRef> {
        let types = [a, b]
            .map(|array| if result == Type::Float { result } else { number(array.data_type()).unwrap_or(result) });
        let (a, b, mut builder) = (cast(a, types[0])?, cast(b, types[1])?, Builder::new(result, a.len()));
        let (cells_a, cells_b) = (Cells::new(&*a, types[0]), Cells::new(&*b, types[1]));
        for row in 0..a.len() {
            let quotient = match (cells_a.get(row), cells_b.get(row)) {
                (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
                (_, divisor) if divisor.approximate() == Some(0.0) => Err("division by zero".into()),
                (Value::Float(a), Value::Float(b)) if a.is_finite() && (a / b).is_infinite() => {
                    Err(FLOAT_OVERFLOW.into())
                }
                (Value::Float(a), Value::Float(b)) => Ok(Value::Float(a / b)),
                (a, b) => a
                    .exact()
                    .zip(b.exact())
                    .and_then(|(a, b)| a.divided_by(b))
                    .ok_or("a quotient overflows".to_owned())
                    .and_then(|number| Value::Decimal(number).convert(result)),
            };
            builder.push(&quotient.map_err(|reason| exec_datafusion_err!("{reason}"))?);
        }
        builder.finish().map_err(|error| exec_datafusion_err!("{error}"))
    }

    fn combine(self, a: &ArrayRef, b: &ArrayRef, result: Type) -> std::result::Result<ArrayRef, ArrowError> {
        // Each decimal keeps its own scale, in as many bits as the result has.
        let widened = |array: &ArrayRef| {
            let scale = number(array.data_type()).and_then(Type::digits).map_or(0, |(_, scale)| scale as i8);
            let wide = match data_type(result) {
                DataType::Decimal128(..) => DataType::Decimal128(38, scale),
                DataType::Decimal256(..) => DataType::Decimal256(76, scale),
                other => other,
            };
            cast_with_options(array, &wide, &CastOptions { safe: false, ..CastOptions::default() })
        };
        let kernel = match self {
            Operation::Add => numeric::add,
            Operation::Subtract => numeric::sub,
            _ => numeric::mul,
        };
        let (a, b) = (widened(a)?, widened(b)?);
        let made = kernel(&a, &b)?;
        match data_type(result) {
            DataType::Float64 => {
                let [a, b, floats] = [&a, &b, &made].map(|array| array.as_primitive::<Float64Type>());
                let overflows = |row| {
                    floats.value(row).is_infinite()
                        && floats.is_valid(row)
                        && a.value(row).is_finite()
                        && b.value(row).is_finite()
                };
                match (0..made.len()).any(overflows) {
                    true => Err(ArrowError::ArithmeticOverflow(FLOAT_OVERFLOW.into())),
                    false => Ok(made),
                }
            }
            ty @ DataType::Decimal128(..) => {
                Ok(Arc::new(made.as_primitive::<Decimal128Type>().clone().with_data_type(ty)))
            }
            ty @ DataType::Decimal256(..) => {
                cast(&(Arc::new(made.as_primitive::<Decimal256Type>().clone().with_data_type(ty)) as ArrayRef), result)
            }
            _ => Ok(made),
        }
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        ["+", "-", "*", "/", WIDEN, NARROW][self.0 as usize]
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names: Vec<String> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("({})", names.join(&format!(" {} ", self.name()))))
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match (self.0.result(arguments), arguments) {
            (Some(result), _) => Ok(data_type(result)),
            (None, [DataType::Duration(_) | DataType::Interval(_)]) => Ok(arguments[0].clone()),
            (None, _) => plan_err!(
                "a sum or average needs numbers, and this is {}; CAST it, or state the column's type",
                outward(&arguments[0], false)
            ),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let result = outward(call.return_type(), false);
        Ok(ColumnarValue::Array(match (self.0, &arrays[..]) {
            (Operation::Divide, [a, b]) => Operation::divide(a, b, result)?,
            (_, [a, b]) => self.0.combine(a, b, result)?,
            _ if arrays[0].data_type() == call.return_type() => arrays[0].clone(),
            _ => cast(&arrays[0], result).map_err(|_| exec_datafusion_err!("a sum overflows {result}"))?,
        }))
    }
}

#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operation = match raw.op {
            BinaryOperator::Plus => Operation::Add,
            BinaryOperator::Minus => Operation::Subtract,
            BinaryOperator::Multiply => Operation::Multiply,
            BinaryOperator::Divide => Operation::Divide,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // A date stays one only where whole days are added.
        let may_have_hours = |side: &Expr| match side {
            Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) => span.nanoseconds != 0,
            _ => matches!(side.get_type(schema), Ok(DataType::Interval(_) | DataType::Duration(_))),
        };
        if may_have_hours(&raw.left) || may_have_hours(&raw.right) {
            for side in [&mut raw.left, &mut raw.right] {
                if matches!(side.get_type(schema), Ok(DataType::Date32)) {
                    *side = side.clone().cast_to(&data_type(Type::Timestamp), schema)?;
                }
            }
        }
        let types = [&raw.left, &raw.right].map(|side| side.get_type(schema).ok().as_ref().and_then(number));
        let [Some(left), Some(right)] = types else { return Ok(PlannerResult::Original(raw)) };
        // Beside a decimal, a whole number that is written out has its own few digits, and not an integer's 19.
        let shortened = |side: Expr, other: Type| match (&side, other) {
            (Expr::Literal(ScalarValue::Int64(Some(whole)), _), Type::Decimal { .. }) => {
                lit(ScalarValue::Decimal128(Some((*whole).into()), whole.unsigned_abs().max(1).ilog10() as u8 + 1, 0))
            }
            _ => side,
        };
        Ok(PlannerResult::Planned(
            function(operation, 2).call(vec![shortened(raw.left, right), shortened(raw.right, left)]),
        ))
    }
}
