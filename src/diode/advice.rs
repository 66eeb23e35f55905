//! What an operator should change, given what was lost.

use super::layout::WIDTH;

pub const OVERFLOW_FIX: &str = "this host lost them, not the wire: run `sysctl -w net.core.rmem_max=33554432` and \
     restart the receiver, and if it goes on, give the spool a faster disk or send with a lower --rate";

/// The least `--repair`, in percent, at which a block survives this share of random loss
/// with five standard deviations to spare. `None` if 100% would not do.
pub fn repair_for(loss: f64) -> Option<u8> {
    (0..=100).find(|percent| {
        let sent = WIDTH as f64 * (1.0 + f64::from(*percent) / 100.0);
        let arriving = sent * (1.0 - loss);
        arriving - 5.0 * (arriving * loss).sqrt() >= WIDTH as f64
    })
}

pub fn loss_in_words(loss: f64) -> String {
    let advice = match repair_for(loss) {
        Some(percent) => format!("--repair {percent}% is enough"),
        None => "no --repair is enough alone, so add --passes".into(),
    };
    format!("the wire is losing {:.1}%, for which {advice}", 100.0 * loss)
}

pub fn stall_in_words(enough_repair_percent: Option<u8>) -> String {
    match enough_repair_percent {
        Some(percent) => {
            format!("send it again, which adds to what is here (--repair {percent}% would have been enough)")
        }
        None => "send it again with more --passes, which add to what is here".into(),
    }
}
