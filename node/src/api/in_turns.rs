//! Takes the many items of one request to the controller, in commands of a bounded size.

use corelog_coordination::metadata::Refusal;

use crate::limits::MAX_ITEMS_PER_COMMAND;

pub type Results = Vec<Result<(), Refusal>>;

/// Has `run` decide those that are not refused yet, a bounded number at a time. Returns a result for
/// each, in order. Once the controller fails to answer, the rest get that failure.
pub async fn decide<T>(
    asked: Vec<Result<T, Refusal>>,
    run: impl AsyncFn(Vec<T>) -> Result<Results, Refusal>,
) -> Results {
    let (mut results, mut open) = (Vec::new(), Vec::new());
    for (place, one) in asked.into_iter().enumerate() {
        results.push(one.map(|item| open.push((place, item))));
    }
    let mut open = open.into_iter().peekable();
    while open.peek().is_some() {
        let (places, items): (Vec<_>, _) = open.by_ref().take(MAX_ITEMS_PER_COMMAND).unzip();
        match run(items).await {
            Ok(answers) => places.into_iter().zip(answers).for_each(|(at, it)| results[at] = it),
            Err(refusal) => {
                let rest = places.into_iter().chain(open.by_ref().map(|(place, _)| place));
                rest.for_each(|place| results[place] = Err(refusal.clone()));
            }
        }
    }
    results
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;
    use kafka_protocol::ResponseError::{InvalidRequest, NotController, PolicyViolation};

    use super::*;

    #[test]
    fn results_keep_their_places_across_commands_and_a_failure_ends_them() {
        const EACH: usize = MAX_ITEMS_PER_COMMAND;
        let refuse = |error| Refusal::new(error, "");
        let asked =
            (0..=4 * EACH).map(|n| if n == 1 { Err(refuse(InvalidRequest)) } else { Ok(n) });
        let run = async |items: Vec<usize>| {
            assert_eq!(items.len(), EACH);
            let answer = |n| if n == EACH + 5 { Err(refuse(PolicyViolation)) } else { Ok(()) };
            match items[0] == 2 * EACH + 1 {
                true => Err(refuse(NotController)),
                false => Ok(items.into_iter().map(answer).collect()),
            }
        };
        for (place, result) in block_on(decide(asked.collect(), run)).into_iter().enumerate() {
            let expected = match place {
                1 => Some(InvalidRequest),
                _ if place == EACH + 5 => Some(PolicyViolation),
                _ => (place > 2 * EACH).then_some(NotController),
            };
            assert_eq!(result.err().map(|refusal| refusal.error), expected, "at {place}");
        }
    }
}
