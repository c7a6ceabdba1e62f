//! `distinct`: keeps one row for each key. The rows that stay keep their order.
//!
//! To keep the first row of each key, a set of the keys so far is enough, and the rows stream
//! through. In every other case the rows are numbered, and `leaders` keeps the best of each key. If
//! there are too many keys for the memory, the rows are sorted by key, so that the best row of each
//! key comes first. The rows that stay are then sorted back by their numbers. The same happens to
//! the remaining rows once the set has filled the memory.

mod leaders;

use std::sync::Arc;

use rowstep_core::{
    Block, ColumnNames, Demand, Diagnostics, Error, Input, InputIndex, KeyLink, Operator,
    OperatorPlan, Output, PortIndex, RowFlow, RunContext, Schema, StepOutput, Work,
};
use rowstep_project::{Key, PropertyType, choices};

use self::leaders::Leaders;
use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        keys::{KeyChanges, KeyColumn, KeyEncoder, KeySet},
        properties::{INPUT, MEMORY, memory_bytes},
        sort_keys,
        sorter::{Budget, RowNumbers, SortedRows, Sorter, with_number_column, without_numbers},
    },
};

choices! {
    pub enum Keep {
        First = "first",
        Last = "last",
    }
}

pub const KEY: Key<Vec<String>> = Key::input_columns(
    "key",
    "Rows are duplicates if they agree in these columns. NULL agrees with NULL.",
)
.when_unset("all columns");

pub const ORDER: Key<Vec<String>> = Key::names(
    "order",
    PropertyType::SortKeys,
    "Of each key, the first row in this order stays, as in [\"updated desc\"].",
);

pub const KEEP: Key<Keep> = Key::choice(
    "keep",
    "Whether the first or the last row of the input stays, where `order` does not decide.",
)
.default_choice("first");

pub const KIND: ComponentKind = ComponentKind {
    summary: "Removes duplicates, and keeps one row for each key.",
    classic_names: &["Unique Rows", "Deduplicate"],
    own_properties: &[
        INPUT.property,
        KEY.property,
        ORDER.property,
        KEEP.property,
        MEMORY.property,
    ],
    main_property: Some(KEY.name()),
    keywords: "dedup deduplicate duplicates unique latest",
    keeps_values: |_| true,
    ..ComponentKind::new("distinct", Category::Transform, prepare::<DistinctConfig>)
};

struct DistinctConfig {
    key: Vec<String>,
    order: Vec<String>,
    keep: Keep,
    memory: usize,
}

impl ComponentConfig for DistinctConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        Ok(DistinctConfig {
            key: settings.get(KEY),
            order: settings.get(ORDER),
            keep: settings.get(KEEP),
            memory: memory_bytes(settings.get(MEMORY)),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let schema = inputs[InputIndex::MAIN].clone();
        let order =
            sort_keys::resolve(&self.order, &schema).map_err(|reason| ORDER.error(reason))?;

        let mut key_indexes = schema
            .require_all(&self.key, "the input")
            .map_err(|reason| KEY.error(reason))?;
        if key_indexes.is_empty() {
            key_indexes.extend(0..schema.len());
        }
        let key = KeyColumn::all_ascending(&schema, &key_indexes);

        let mut rank = order;
        if self.keep == Keep::Last {
            rank.push(KeyColumn {
                is_descending: true,
                ..KeyColumn::ascending(&with_number_column(&schema), schema.len())
            });
        }

        Ok(Arc::new(DistinctPlan {
            schema,
            keeps_first_row: rank.is_empty(),
            ranking: KeyEncoder::new([key.as_slice(), &rank].concat()),
            key: KeyEncoder::new(key),
            rank: KeyEncoder::new(rank),
            memory: self.memory,
        }))
    }
}

struct DistinctPlan {
    schema: Schema,
    key: KeyEncoder,
    /// Orders the numbered rows of one key.
    rank: KeyEncoder,
    /// Sorts numbered rows by their key, and puts the row that stays first.
    ranking: KeyEncoder,
    keeps_first_row: bool,
    memory: usize,
}

impl DistinctPlan {
    fn new_leaders(&self, numbers: &RowNumbers) -> Leaders {
        Leaders::new(&numbers.schema, self.key.clone(), self.rank.clone())
    }
}

impl OperatorPlan for DistinctPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.schema.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        let budget = Budget::new(self.memory, run);
        let numbers = RowNumbers::new(&self.schema);

        Ok(Box::new(DistinctOperator {
            is_streaming: self.keeps_first_row,
            seen: KeySet::default(),
            candidates: Sorter::new(&numbers.schema, self.ranking.clone(), &budget),
            leaders: (!self.keeps_first_row).then(|| self.new_leaders(&numbers)),
            beaten_rows: 0,
            survivors: None,
            numbers,
            budget,
            block_size: run.rows_per_block(None),
            plan: self,
        }))
    }

    fn needed_columns(&self, _input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        // The ranking may end with the number of the row.
        let ranked = self.ranking.column_indexes().into_iter();
        Some(
            wanted
                | &self
                    .schema
                    .names_at(ranked.filter(|&index| index < self.schema.len())),
        )
    }

    fn row_flow(&self) -> RowFlow {
        if self.keeps_first_row {
            RowFlow::Streamed
        } else {
            RowFlow::Held
        }
    }

    fn drop_reason(&self) -> &'static str {
        "an earlier row has the same key"
    }

    fn key_link(&self, _input: InputIndex) -> Option<KeyLink> {
        Some(KeyLink {
            input_columns: self.key.column_indexes(),
            output_columns: self.key.column_indexes(),
            matches_null: true,
        })
    }
}

struct DistinctOperator {
    plan: Arc<DistinctPlan>,
    /// Whether a row with a new key is passed on at once.
    is_streaming: bool,
    /// The keys of the rows that have been passed on.
    seen: KeySet,
    numbers: RowNumbers,
    /// `None` where looking for leaders would save too little.
    leaders: Option<Leaders>,
    /// How many rows have been dropped for a leader.
    beaten_rows: usize,
    /// The rows that wait for the end of the input.
    candidates: Sorter,
    /// Those of them that stay and have not been output yet, once the input has ended.
    survivors: Option<SortedRows>,
    budget: Budget,
    block_size: usize,
}

impl DistinctOperator {
    fn receive(&mut self, block: &Block) -> Result<StepOutput, Error> {
        let unseen = Output::rows(block, self.unseen_rows(block)?)?;
        let mut output = StepOutput {
            filtered: (block.len() - unseen.block.len()) as u64,
            ..StepOutput::default()
        };

        if self.is_streaming {
            output.outputs.push((PortIndex::MAIN, unseen));
            self.is_streaming = self.seen.memory_size() <= self.budget.bytes;
        } else {
            let numbered = self.numbers.add_to(&unseen.block)?;
            self.add_candidates(numbered)?;
        }
        Ok(output)
    }

    fn add_candidates(&mut self, block: Block) -> Result<(), Error> {
        let Some(leaders) = &mut self.leaders else {
            return self.candidates.push(block);
        };

        leaders.add(block)?;
        if leaders.memory_size() > self.budget.bytes / 2 {
            let has_halved_the_rows = self.sort_leaders()?;
            if has_halved_the_rows {
                self.leaders = Some(self.plan.new_leaders(&self.numbers));
            }
        }
        Ok(())
    }

    /// Hands the leaders to the sorter. Returns whether they have beaten at least half of their rows.
    fn sort_leaders(&mut self) -> Result<bool, Error> {
        let Some(leaders) = self.leaders.take() else {
            return Ok(false);
        };

        let block = leaders.to_block()?;
        let beaten = leaders.row_count - block.len();
        drop(leaders);

        self.beaten_rows += beaten;
        let has_halved_the_rows = beaten >= block.len();
        self.candidates.push(block)?;
        Ok(has_halved_the_rows)
    }

    fn unseen_rows(&mut self, block: &Block) -> Result<Vec<u32>, Error> {
        if !self.plan.keeps_first_row {
            return Ok((0..block.len() as u32).collect());
        }

        let keys = self.plan.key.encode(block)?;
        let mut rows = Vec::new();
        for row in 0..block.len() {
            let is_unseen = if self.is_streaming {
                let next_number = self.seen.len() as u32;
                self.seen.insert(keys.get(row)) == next_number
            } else {
                self.seen.find(keys.get(row)).is_none()
            };
            if is_unseen {
                rows.push(row as u32);
            }
        }
        Ok(rows)
    }

    /// Keeps the first candidate of each key, and counts the others.
    fn choose_survivors(&mut self) -> Result<StepOutput, Error> {
        self.seen = KeySet::default();
        self.sort_leaders()?;
        let mut ranked = self.candidates.finish()?;
        let mut survivors = Sorter::by_row_number(&self.numbers.schema, &self.budget);
        let mut changes = KeyChanges::default();
        let mut output = StepOutput {
            filtered: self.beaten_rows as u64,
            ..StepOutput::default()
        };

        while let Some(block) = ranked.next_block(RunContext::DEFAULT_BLOCK_SIZE)? {
            self.budget.cancel.check()?;
            let keys = self.plan.key.encode(&block)?;
            let mut first_rows: Vec<u32> = (0..block.len() as u32).collect();
            first_rows.retain(|&row| changes.is_new(keys.get(row as usize)));

            output.filtered += (block.len() - first_rows.len()) as u64;
            survivors.push(Output::rows(&block, first_rows)?.block)?;
        }

        drop(ranked);
        self.survivors = Some(survivors.finish()?);
        Ok(output)
    }
}

impl Operator for DistinctOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        let mut output = StepOutput::default();
        match input {
            Input::Block(_, block) => out.push(Work::Ready(self.receive(&block)?)),
            Input::End(_) => output = self.choose_survivors()?,
            Input::None => {}
        }

        let Some(survivors) = &mut self.survivors else {
            return Ok(Demand::Read(InputIndex::MAIN));
        };
        if let Some(task) = survivors.next_task(self.block_size)? {
            let schema = self.plan.schema.clone();
            out.push(Work::deferred(move || {
                output.outputs = StepOutput::released(without_numbers(&schema, &task()?)?).outputs;
                Ok(output)
            }));
        }
        Ok(if survivors.is_finished() {
            Demand::Done
        } else {
            Demand::Again
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use crate::testing::run;

    const ROWS: &[&str] = &["id,day:integer,note\nb,1,w\na,,x\n,1,v\na,2,y\nb,1,z\n,1,v\n"];

    fn distinct(properties: &str) -> String {
        format!("kind = 'distinct'\ninput = 'x'\n{properties}")
    }

    #[test]
    fn one_row_of_each_key_stays_in_its_place() {
        for (properties, rows) in [
            ("", "b,1,w\na,,x\n,1,v\na,2,y\nb,1,z\n"),
            ("key = ['id']", "b,1,w\na,,x\n,1,v\n"),
            ("key = ['id']\nkeep = 'last'", "a,2,y\nb,1,z\n,1,v\n"),
            ("key = ['id']\norder = ['day desc']", "b,1,w\n,1,v\na,2,y\n"),
        ] {
            let result = run(&distinct(properties), ROWS);

            assert_eq!(
                result.ports,
                [format!("id,day,note\n{rows}")],
                "{properties}"
            );
            assert_eq!(result.filtered as usize, 6 - rows.lines().count());
        }
    }

    #[test]
    fn keys_beyond_the_memory_are_still_told_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut input = String::from("key,n\n");
        let mut expected = input.clone();
        let mut seen = HashSet::new();
        for number in 0..4000 {
            let key = random.u16(..2000);
            let line = format!("{key:0>400},{number}\n");
            input += &line;
            if seen.insert(key) {
                expected += &line;
            }
        }

        let result = run(&distinct("key = ['key']\nmemory = 1"), &[&input]);

        assert!(result.ports[0] == expected);
        assert_eq!(result.filtered as usize, 4000 - seen.len());
    }
}
