//! The parts of DataFusion that are replaced, so that a query never changes a value silently.
//!
//! | Module | Without it, DataFusion would |
//! |---|---|
//! | [`arithmetic`] | Wrap around on overflow, and truncate quotients |
//! | [`temporal`] | Drop the hours that are added to a date, and refuse to multiply an interval |
//! | [`time_zone`] | Give an instant a zone that its column cannot keep |
//! | [`interval_order`] | Take 36 hours for less than a day |
//! | [`coercion`], [`unify`] | Round a value in order to compare it, and read text as numbers |
//! | [`cast`] | Truncate in casts, and use narrower types than Rowstep's of the same name |
//! | [`moving_frame`] | Fail for most aggregates over a moving window |
//! | [`range_frame`] | Round the distance of a `RANGE` frame |
//! | [`float_sum`] | Give a sum of floats that depends on the order of its rows |

mod arithmetic;
mod arithmetic_planner;
mod cast;
mod coercion;
mod exact_sum;
mod float_sum;
mod interval;
mod interval_order;
mod kernel;
mod moving_frame;
mod operand_planner;
mod range_frame;
mod recursion;
mod small_decimals;
mod sql_type;
mod temporal;
mod time_zone;
mod unify;

use std::sync::Arc;

use arrow_array::ArrayRef;
use datafusion::{error::Result, execution::SessionStateBuilder};
use rowstep_core::{ColumnBuilder, ColumnType, ColumnView, Value};

pub(crate) use self::{
    arithmetic::number_type,
    cast::{cast_array, intervals_to_text, parse_time},
    interval::{Interval, IntervalUnit},
    kernel::Kernel,
    recursion::CAST_LIKE,
    sql_type::{INTERVAL_TYPE, SqlType},
    temporal::{ROUND_SECONDS, add_interval},
    time_zone::AT_TIME_ZONE,
};
use crate::types::execution_error;

/// `builder` must already have DataFusion's default features.
pub(crate) fn install(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut builder = builder
        .with_type_planner(Arc::new(cast::TypeNames))
        .with_analyzer_rules(coercion::analyzer_rules());

    // The first planner that accepts an expression plans it.
    let planners = builder.expr_planners().get_or_insert_default();
    planners.insert(0, Arc::new(arithmetic_planner::ArithmeticPlanner));
    planners.insert(0, Arc::new(operand_planner::OperandPlanner));

    let functions = builder.scalar_functions().get_or_insert_default();
    functions.push(Arc::new(temporal::RoundSeconds.into_function()));
    functions.push(Arc::new(time_zone::AtTimeZone.into_function()));
    functions.push(Arc::new(recursion::CastLike.into_function()));
    builder
}

/// An array in the form of one of Rowstep's column types, so that its values can be read.
struct TypedArray {
    array: ArrayRef,
    ty: ColumnType,
}

impl TypedArray {
    fn new(array: &ArrayRef, ty: ColumnType) -> Result<TypedArray> {
        Ok(TypedArray {
            array: rowstep_core::cast(array, ty)?,
            ty,
        })
    }

    fn values(&self) -> ColumnView<'_> {
        ColumnView::new(&*self.array, self.ty)
    }
}

/// Builds an array from the value of each row. An error is the message for the user.
fn build_array<'a>(
    ty: ColumnType,
    row_count: usize,
    value_of: impl Fn(usize) -> std::result::Result<Value<'a>, String>,
) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::new(ty, row_count);
    for row in 0..row_count {
        builder.push(&value_of(row).map_err(execution_error)?);
    }
    builder.finish().map_err(execution_error)
}
