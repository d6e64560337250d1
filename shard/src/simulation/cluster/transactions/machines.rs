//! The two kinds of coordinator, behind one interface.

use std::convert::Infallible;
use std::rc::Weak;

use corelog_coordination::coordinator::{Effects, Ticket};
use corelog_coordination::metadata::Image;
use corelog_coordination::{groups, transactions};

use super::coordinators::Queues;
use super::seat::Seat;
use super::{GROUPS_TOPIC, IDS_TOPIC, markers};
use crate::Scheduler;
use crate::simulation::cluster::world::World;

pub enum Event<Question> {
    Loaded,
    Question(Ticket, Question),
    Timer,
}

pub trait Machine: Sized + 'static {
    const TOPIC: &'static str;

    type Question: 'static;
    type Reply: 'static;
    type Errand: 'static;

    fn queues(world: &World) -> &Queues<Self>;

    fn blank(seat: &Seat) -> Self;

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>);

    fn on(
        &mut self,
        event: Event<Self::Question>,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects<Self::Reply, Self::Errand>,
    );

    fn deadline_ms(&self) -> Option<i64>;

    /// `life` ends when the coordinator is dropped.
    fn run(errand: Self::Errand, seat: &Seat, life: Weak<()>);
}

impl Machine for transactions::Coordinator {
    const TOPIC: &'static str = IDS_TOPIC;

    type Question = transactions::Request;
    type Reply = transactions::Reply;
    type Errand = transactions::Markers;

    fn queues(world: &World) -> &Queues<Self> {
        &world.transactions.ids
    }

    fn blank(seat: &Seat) -> Self {
        let config = transactions::Config { max_timeout_ms: i32::MAX, expiration_ms: i64::MAX };
        Self::new(config, seat.epoch)
    }

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.replay(key, value).expect("a coordinator wrote it");
    }

    fn on(
        &mut self,
        event: Event<transactions::Request>,
        image: &Image,
        now_ms: i64,
        effects: &mut transactions::Effects,
    ) {
        match event {
            Event::Loaded => self.on_loaded(effects),
            Event::Question(ticket, it) => self.handle(ticket, it, image, now_ms, effects),
            Event::Timer => self.on_timer(now_ms, effects),
        }
    }

    fn deadline_ms(&self) -> Option<i64> {
        self.next_deadline_ms()
    }

    fn run(errand: transactions::Markers, seat: &Seat, life: Weak<()>) {
        seat.shard.thread.start(markers::deliver(seat.clone(), life, errand));
    }
}

impl Machine for groups::Coordinator {
    const TOPIC: &'static str = GROUPS_TOPIC;

    type Question = groups::Request;
    type Reply = groups::Reply;
    type Errand = Infallible;

    fn queues(world: &World) -> &Queues<Self> {
        &world.transactions.groups
    }

    fn blank(seat: &Seat) -> Self {
        Self::new(groups::Config::default(), seat.world.executor.secret())
    }

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.replay(key, value).expect("a coordinator wrote it");
    }

    fn on(
        &mut self,
        event: Event<groups::Request>,
        image: &Image,
        now_ms: i64,
        effects: &mut groups::Effects,
    ) {
        match event {
            Event::Loaded => self.on_loaded(image, now_ms, effects),
            Event::Question(ticket, it) => {
                // No request of these runs depends on its version.
                self.handle(ticket, &groups::Caller::default(), 0, it, image, now_ms, effects);
            }
            Event::Timer => self.on_timer(image, now_ms, effects),
        }
    }

    fn deadline_ms(&self) -> Option<i64> {
        self.next_deadline_ms()
    }

    fn run(errand: Infallible, _: &Seat, _: Weak<()>) {
        match errand {}
    }
}
